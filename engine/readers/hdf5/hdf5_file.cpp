#include "engine/readers/hdf5/hdf5_file.h"

#include <algorithm>
#include <cstring>

#include "engine/io/hdf5_driver.h"

namespace quantscope {
namespace {

/// A virtual file driver that reads any extent, such as a member of a zip archive, and no other
/// file.
using SourceFile = Hdf5DriverFile<Hdf5File::Source>;

Hdf5File::Source& sourceOf(const H5FD_t* file) { return *SourceFile::of(file).owner; }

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

Hdf5File::Hdf5File(Extent bytes, std::filesystem::path path)
    : path_(std::move(path)), source_{std::move(bytes)} {
  use([&](const Hdf5Session& session) {
    const Hdf5Handle access = session.own(H5Pcreate(H5P_FILE_ACCESS));
    SourceFile::route(session, access, source_, describeDriver);
    root_.emplace(session.own(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access)));
  });
}

Hdf5File::~Hdf5File() {
  const Hdf5Session session(path_, "cannot be closed");
  recent_.clear();
  root_.reset();
}

hid_t Hdf5File::dataset(const Hdf5Session& session, const std::string& path,
                        std::int64_t cacheBytes) {
  constexpr std::size_t kMostOpen = 32;
  constexpr std::int64_t kMostCached = std::int64_t{128} << 20;
  constexpr std::size_t kHashSlots = 10007;  // A prime, well above the chunks that usually fit.

  if (const auto found = std::ranges::find(recent_, path, &OpenDataset::path);
      found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return found->handle;
  }
  std::int64_t cached = cacheBytes;
  for (const OpenDataset& open : recent_) cached += open.cacheBytes;
  while (!recent_.empty() && (recent_.size() >= kMostOpen || cached > kMostCached)) {
    cached -= recent_.back().cacheBytes;
    recent_.pop_back();
  }
  const Hdf5Handle access = session.own(H5Pcreate(H5P_DATASET_ACCESS));
  session.check(H5Pset_chunk_cache(access, kHashSlots, static_cast<std::size_t>(cacheBytes), 0));
  recent_.push_front({path, cacheBytes, session.own(H5Dopen2(root(), path.c_str(), access))});
  return recent_.front().handle;
}

}  // namespace quantscope
