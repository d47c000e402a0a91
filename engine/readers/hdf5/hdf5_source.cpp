// A virtual file driver that only reads.

#include "engine/readers/hdf5/hdf5_source.h"

#include <algorithm>
#include <cstring>

#include "engine/io/hdf5_driver.h"

namespace quantscope {
namespace {

using SourceFile = Hdf5DriverFile<Hdf5Source>;

Hdf5Source& sourceOf(const H5FD_t* file) { return *SourceFile::of(file).owner; }

herr_t readSource(H5FD_t* file, H5FD_mem_t, hid_t, haddr_t address, std::size_t size,
                  void* out) try {
  const Extent& bytes = sourceOf(file).bytes;
  const auto length = static_cast<haddr_t>(bytes.size);
  const std::size_t present = address < length ? std::min<haddr_t>(size, length - address) : 0;
  auto* const target = static_cast<std::byte*>(out);
  if (present > 0) bytes.read(static_cast<std::int64_t>(address), {target, present});
  std::memset(target + present, 0, size - present);  // As the library's own drivers do.
  return 0;
} catch (...) {
  sourceOf(file).failure = std::current_exception();
  return -1;
}

H5FD_class_t describeDriver() {
  H5FD_class_t driver = SourceFile::describe("quantscope_source", 2);
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(sourceOf(file).bytes.size);
  };
  driver.read = readSource;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, const void*) { return -1; };
  return driver;
}

}  // namespace

void Hdf5Source::supply(const Hdf5Session& session, hid_t fileAccess) {
  SourceFile::route(session, fileAccess, *this, describeDriver);
}

}  // namespace quantscope
