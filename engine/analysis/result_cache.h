#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/analysis/results.h"

namespace quantscope {

/// Remembers results within a byte budget. Those that were measured together live and go together,
/// as one block, so that a tensor costs no allocation, lock or reference count of its own here.
/// Threads may use it at once for different tensors.
class ResultCache {
  struct Shelf;

 public:
  using ShelfPointer = std::shared_ptr<Shelf>;

  struct Key {
    std::uint64_t calibration = 0;
    Scheme scheme;  ///< As it was assigned, before a mixed scheme chose.
    bool operator==(const Key&) const = default;
  };

  /// Where the results of one tensor lie.
  class Index {
   public:
    /// Null if it is not there.
    ResultPointer find(const Key& key) const;

    /// Notes the result at `place` in the shelf's block, and returns it.
    ResultPointer add(Key key, const ShelfPointer& shelf, std::size_t place);

   private:
    struct Entry {
      Key key;
      std::weak_ptr<Shelf> shelf;
      std::size_t place = 0;
    };
    std::vector<Entry> entries_;
  };

  explicit ResultCache(std::int64_t budget);

  /// Takes a block of results. If that exceeds the budget, blocks that were not found lately go.
  ShelfPointer insert(std::uint64_t model, std::vector<TensorResult> results);
  void forget(std::uint64_t model);

  /// Whoever lets go of a large block leaves it to be freed here. `insert` frees one, on the
  /// threads of the next analysis and while the device works. This frees all.
  void freeSpent();

 private:
  class SpentBlocks;

  std::int64_t budget_;
  std::shared_ptr<SpentBlocks> spent_;
  std::mutex mutex_;
  std::int64_t bytes_ = 0;
  std::deque<ShelfPointer> shelves_;  ///< The next to go is first.
};

}  // namespace quantscope
