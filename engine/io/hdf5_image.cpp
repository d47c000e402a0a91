// A virtual file driver. HDF5's own in-memory driver would allocate the whole file, data included.

#include "engine/io/hdf5_image.h"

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
  Hdf5Image* image;
};

struct OpenImage : H5FD_t {
  Hdf5Image* image;
};

Hdf5Image& imageOf(const H5FD_t* file) { return *static_cast<const OpenImage*>(file)->image; }

/// Calls `visit(page offset, offset within the page, bytes done, length)` for each page of a range.
template <typename Visit>
void forEachPage(haddr_t address, std::size_t size, const Visit& visit) {
  constexpr std::size_t kPage = Hdf5Image::kPageBytes;
  for (std::size_t done = 0; done < size;) {
    const std::size_t within = (address + done) % kPage;
    const std::size_t length = std::min(size - done, kPage - within);
    visit(static_cast<std::int64_t>(address + done - within), within, done, length);
    done += length;
  }
}

herr_t readImage(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size, void* out) {
  const auto& pages = imageOf(file).pages;
  std::memset(out, 0, size);
  forEachPage(address, size, [&](auto offset, auto within, auto done, auto length) {
    const auto page = pages.find(offset);
    if (page != pages.end()) page->second.copy(static_cast<char*>(out) + done, length, within);
  });
  return 0;
}

herr_t writeImage(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size,
                  const void* in) try {
  forEachPage(address, size, [&](auto offset, auto within, auto done, auto length) {
    std::string& page = imageOf(file).pages[offset];
    page.resize(Hdf5Image::kPageBytes);
    std::memcpy(&page[within], static_cast<const char*>(in) + done, length);
  });
  return 0;
} catch (const std::bad_alloc&) {
  return -1;  // An exception must not cross the library.
}

H5FD_class_t describeDriver() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = H5_VFD_RESERVED + 1;  // The range for private drivers. No file records it.
#endif
  driver.name = "quantscope_image";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(DriverSettings);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    const auto* settings = static_cast<const DriverSettings*>(H5Pget_driver_info(access));
    return settings == nullptr ? nullptr : new (std::nothrow) OpenImage{{}, settings->image};
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete static_cast<OpenImage*>(file);
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(imageOf(file).size);
  };
  driver.get_eof = driver.get_eoa;
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) -> herr_t {
    imageOf(file).size = static_cast<std::int64_t>(address);
    return 0;
  };
  driver.query = [](const H5FD_t*, unsigned long* flags) -> herr_t {
    *flags = H5FD_FEAT_AGGREGATE_METADATA;
    return 0;
  };
  driver.read = readImage;
  driver.write = writeImage;
  const H5FD_mem_t freeLists[] = H5FD_FLMAP_DICHOTOMY;
  std::ranges::copy(freeLists, driver.fl_map);
  return driver;
}

}  // namespace

void Hdf5Image::receive(const Hdf5Session& session, hid_t fileAccess) {
  static const H5FD_class_t description = describeDriver();
  static const hid_t driver = session.check(H5FDregister(&description));
  const DriverSettings settings{this};
  session.check(H5Pset_driver(fileAccess, driver, &settings));
}

}  // namespace quantscope
