#include "engine/refine/refined_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "engine/io/input_file.h"
#include "engine/platform/environment.h"
#include "engine/platform/output_file.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".refined";

/// A file is this, and then the planes.
struct RefinedHeader {
  ContentKey digest{};  ///< Of all that follows.
  Losses losses;
  std::int64_t outcome = 0;
};

ContentKey digestOfTensor(const RefinedTensor& tensor) {
  const double numbers[] = {tensor.losses.before, tensor.losses.after,
                            static_cast<double>(tensor.outcome)};
  ContentKey digest = keyOfBytes({}, std::as_bytes(std::span(numbers)));
  for (const std::vector<std::byte>& plane : tensor.planes) digest = keyOfBytes(digest, plane);
  return digest;
}

class RefinedBytes final : public PackedSource {
 public:
  explicit RefinedBytes(fs::path path) : path_(std::move(path)) {}

  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    offset += sizeof(RefinedHeader);
    for (int i = 0; i < plane; ++i) offset += access.layout.planes()[i].bytes;
    const Descriptor file = openForReading(path_);
    if (!file || readAt(file, offset, out) != out.size()) {
      throw FileError(path_, "held a refined tensor, and is gone; refine the model again");
    }
  }

 private:
  fs::path path_;
};

}  // namespace

RefinedStore::RefinedStore() : folder_(cacheFolder() / "refined") {
  if (std::error_code error; !fs::create_directories(folder_, error) && error) {
    throw FileError(folder_, "cannot be made for refined tensors: " + error.message() +
                                 "; XDG_CACHE_HOME names another place");
  }
}

fs::path RefinedStore::pathOf(const ContentKey& key) const {
  return folder_ / fmt::format("{:016x}{:016x}{}", key[1], key[0], kExtension);
}

std::optional<RefinedTensor> RefinedStore::load(const ContentKey& key, const Layout& layout) const {
  const Descriptor file = openForReading(pathOf(key));
  RefinedHeader header;
  if (!file || readAt(file, 0, std::as_writable_bytes(std::span(&header, 1))) != sizeof header) {
    return std::nullopt;
  }
  RefinedTensor tensor{static_cast<FeedbackOutcome>(header.outcome), header.losses};
  std::int64_t offset = sizeof header;
  for (const Plane& plane : layout.planes()) {
    if (digestOfTensor(tensor) == header.digest) break;  // It may have none.
    readAt(file, offset, tensor.planes.emplace_back(plane.bytes));
    offset += plane.bytes;
  }
  if (digestOfTensor(tensor) != header.digest) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(pathOf(key), fs::file_time_type::clock::now(), ignored);
  return tensor;
}

void RefinedStore::save(const ContentKey& key, const RefinedTensor& tensor) const {
  const RefinedHeader header{digestOfTensor(tensor), tensor.losses,
                             static_cast<std::int64_t>(tensor.outcome)};
  OutputFile file(pathOf(key), true, {});
  std::int64_t bytes = sizeof header;
  for (const std::vector<std::byte>& plane : tensor.planes) bytes += std::ssize(plane);
  file.reserve(bytes);
  const ByteSink write = file.writerAt(0);
  write(std::as_bytes(std::span(&header, 1)));
  for (const std::vector<std::byte>& plane : tensor.planes) write(plane);
  file.commit();
}

std::shared_ptr<const PackedSource> RefinedStore::sourceOf(const ContentKey& key) const {
  return std::make_shared<RefinedBytes>(pathOf(key));
}

void RefinedStore::trim() const {
  // Another process may be trimming too, so a file that has vanished is no fault.
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    const fs::file_time_type used = entry.last_write_time(ignored);
    if (entry.path().extension() == kExtension && used < opened_) files.emplace_back(used, entry);
  }
  std::ranges::sort(files, std::greater());
  std::int64_t bytes = 0;
  for (const auto& [used, path] : files) {
    bytes += statusOf(path).value_or(FileStatus()).size;
    if (bytes > kMostBytes) fs::remove(path, ignored);
  }
}

}  // namespace quantscope
