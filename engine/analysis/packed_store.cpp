#include "engine/analysis/packed_store.h"

#include <atomic>

namespace quantscope {

struct PackedStore::Entry {
  Entry(std::shared_ptr<const ScratchFile> inFile, Layout ofTensor, std::int64_t first)
      : file(std::move(inFile)), layout(std::move(ofTensor)), starts{first} {
    for (const Plane& plane : layout.planes()) starts.push_back(starts.back() + plane.bytes);
  }
  ~Entry() { file->discard(starts.front(), starts.back() - starts.front()); }

  std::shared_ptr<const ScratchFile> file;
  Layout layout;
  std::vector<std::int64_t> starts;  ///< Of each plane in the file, and then their end.
  std::shared_future<void> written;
  std::atomic<bool> lost = false;
  TensorResult measured;
};

namespace {

class StoredBytes final : public PackedSource {
 public:
  explicit StoredBytes(const PackedStore::Holder& entry) : entry_(entry) {}

  void readPlane(const Access& access, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    const PackedStore::Holder entry = intactEntry();
    if (entry &&
        readAt(entry->file->descriptor(), entry->starts[plane] + offset, out) == out.size())
      return;
    recomputedBytes()->readPlane(access, plane, offset, out);
  }

  void readChunk(const Access& access, const Chunk& chunk, const std::function<Weights()>& weights,
                 std::span<std::byte* const> planes) const override {
    if (intactEntry()) return PackedSource::readChunk(access, chunk, weights, planes);
    recomputedBytes()->readChunk(access, chunk, weights, planes);
  }

 private:
  PackedStore::Holder intactEntry() const {
    PackedStore::Holder entry = entry_.lock();
    if (entry) entry->written.wait();
    return entry && !entry->lost ? entry : nullptr;
  }

  std::weak_ptr<PackedStore::Entry> entry_;
};

}  // namespace

PackedStore::~PackedStore() {
  if (writing_.valid()) writing_.wait();
}

PackedStore::Holder PackedStore::reserve(const Layout& layout, std::int64_t spareBytes) {
  constexpr std::int64_t kPage = 4096;  // Only whole pages go back to the disk.
  if (!file_) file_ = std::make_shared<ScratchFile>();
  if (file_->freeBytes() - layout.totalBytes() < spareBytes) return nullptr;
  auto entry = std::make_shared<Entry>(file_, layout, end_);
  end_ = entry->starts.back() = roundUp(entry->starts.back(), kPage);
  return entry;
}

void PackedStore::stage(const Holder& entry, QuantizeJob& job) {
  Staged& staged = staged_.emplace_back(Staged{entry, job.chunk});
  for (int plane = 0; plane < std::ssize(entry->layout.planes()); ++plane) {
    job.planes.push_back(
        staged.planes.emplace_back(entry->layout.bytesOf(plane, job.chunk)).data());
  }
}

void PackedStore::writeStaged() {
  if (staged_.empty()) return;
  if (writing_.valid()) writing_.wait();
  writing_ = std::async(std::launch::async, [batch = std::exchange(staged_, {})]() mutable {
    for (const auto& [entry, chunk, planes] : std::exchange(batch, {})) {
      for (int plane = 0; plane < std::ssize(planes); ++plane) {
        std::span<const std::byte> rest = planes[plane];
        for (const Range& piece : entry->layout.piecesOf(plane, chunk)) {
          const std::int64_t offset = entry->starts[plane] + piece.begin;
          if (!writeAt(entry->file->descriptor(), offset, rest.first(piece.size())))
            entry->lost = true;
          rest = rest.subspan(piece.size());
        }
      }
    }
  });
}

void PackedStore::tidy() {
  staged_.clear();
  std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
}

void PackedStore::publish(const ContentKey& key, const Holder& entry, TensorResult& measured) {
  entry->written = writing_;
  measured.packed = std::make_shared<StoredBytes>(entry);
  entry->measured = measured;
  entries_[key] = entry;
}

PackedStore::Holder PackedStore::find(const ContentKey& key, TensorResult& measured) {
  const auto found = entries_.find(key);
  Holder entry = found == entries_.end() ? nullptr : found->second.lock();
  if (entry) measured = entry->measured;
  return entry;
}

}  // namespace quantscope
