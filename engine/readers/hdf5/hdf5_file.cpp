#include "engine/readers/hdf5/hdf5_file.h"

#include <algorithm>

namespace quantscope {

Hdf5File::Hdf5File(Extent bytes, std::filesystem::path path)
    : path_(std::move(path)), source_{std::move(bytes)} {
  use([&](const Hdf5Session& session) {
    const Hdf5Handle access = session.own(H5Pcreate(H5P_FILE_ACCESS));
    source_.supply(session, access);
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
