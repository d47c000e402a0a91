#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/analysis/content_key.h"
#include "engine/analysis/results.h"
#include "engine/platform/scratch_file.h"

namespace quantscope {

/// Keeps the bytes that a search has found on disk, under a key of all that decides them, so that
/// no view or export searches again. Should they be dropped or lost, their source recomputes them.
class PackedStore {
 public:
  /// One tensor's planes. They stay on disk while somebody holds this; results do not.
  struct Entry;
  using Holder = std::shared_ptr<Entry>;

  ~PackedStore();

  /// Null if it would leave less than `spareBytes` of the disk free.
  Holder reserve(const Layout& layout, std::int64_t spareBytes);

  /// Gives a job of that tensor the memory for its planes.
  void stage(const Holder& entry, QuantizeJob& job);

  /// Writes the planes of the staged jobs, which are done, while the caller goes on.
  void writeStaged();

  /// Forgets staged jobs that were not done, and the keys of dropped entries.
  void tidy();

  /// Once all chunks are written: makes the entry the source of `measured`, and remembers both.
  void publish(const ContentKey& key, const Holder& entry, TensorResult& measured);

  /// Null unless the entry is still held. Otherwise `measured` becomes what was published.
  Holder find(const ContentKey& key, TensorResult& measured);

 private:
  struct Staged {
    Holder entry;
    Chunk chunk;
    std::vector<std::vector<std::byte>> planes;
  };

  std::shared_ptr<const ScratchFile> file_;  ///< Made for the first entry.
  std::int64_t end_ = 0;
  std::map<ContentKey, std::weak_ptr<Entry>> entries_;
  std::vector<Staged> staged_;
  std::shared_future<void> writing_;
};

}  // namespace quantscope
