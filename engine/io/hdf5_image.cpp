// A virtual file driver. HDF5's own in-memory driver would allocate the whole file, data included.

#include "engine/io/hdf5_image.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "engine/io/hdf5_driver.h"

namespace quantscope {
namespace {

using ImageFile = Hdf5DriverFile<Hdf5Image>;

Hdf5Image& imageOf(const H5FD_t* file) { return *ImageFile::of(file).owner; }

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
  H5FD_class_t driver = ImageFile::describe("quantscope_image", 1);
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
  return driver;
}

}  // namespace

void Hdf5Image::receive(const Hdf5Session& session, hid_t fileAccess) {
  ImageFile::route(session, fileAccess, *this, describeDriver);
}

}  // namespace quantscope
