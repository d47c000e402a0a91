// A virtual file driver that only reads.

#include "engine/readers/hdf5/hdf5_source.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>

namespace quantscope {
namespace {

struct DriverSettings {
  Hdf5Source* source;
};

struct OpenSource : H5FD_t {
  Hdf5Source* source;
  haddr_t end;  ///< Of the addresses that the library takes to be in use.
};

const OpenSource& opened(const H5FD_t* file) { return *static_cast<const OpenSource*>(file); }

herr_t readSource(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size,
                  void* out) try {
  const Extent& bytes = opened(file).source->bytes;
  const auto length = static_cast<haddr_t>(bytes.size);
  const std::size_t present = address < length ? std::min<haddr_t>(size, length - address) : 0;
  auto* const target = static_cast<std::byte*>(out);
  if (present > 0) bytes.read(static_cast<std::int64_t>(address), {target, present});
  std::memset(target + present, 0, size - present);  // As the library's own drivers do.
  return 0;
} catch (...) {
  opened(file).source->failure = std::current_exception();
  return -1;
}

H5FD_class_t describeDriver() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED + 2;
#endif
  driver.name = "quantscope_source";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(DriverSettings);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    const auto* settings = static_cast<const DriverSettings*>(H5Pget_driver_info(access));
    return settings == nullptr ? nullptr : new (std::nothrow) OpenSource{{}, settings->source, 0};
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete static_cast<OpenSource*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return opened(file).end; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) -> herr_t {
    static_cast<OpenSource*>(file)->end = address;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(opened(file).source->bytes.size);
  };
  driver.read = readSource;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, const void*) { return -1; };
  const H5FD_mem_t freeLists[] = H5FD_FLMAP_DICHOTOMY;
  std::ranges::copy(freeLists, driver.fl_map);
  return driver;
}

}  // namespace

void Hdf5Source::supply(const Hdf5Session& session, hid_t fileAccess) {
  static const H5FD_class_t description = describeDriver();
  static const hid_t driver = session.check(H5FDregister(&description));
  const DriverSettings settings{this};
  session.check(H5Pset_driver(fileAccess, driver, &settings));
}

}  // namespace quantscope
