#include "engine/analysis/result_cache.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>
#include <utility>

namespace quantscope {
namespace {

using ResultBlock = std::vector<TensorResult>;

template <class T>
std::size_t heapBytes(const std::vector<T>& items) {
  return items.capacity() * sizeof(T);
}

/// Without the profile, which all results of a tensor share.
std::int64_t footprint(const TensorResult& result) {
  constexpr std::size_t kBookkeeping = 256;
  const Statistics& statistics = result.statistics;
  return static_cast<std::int64_t>(sizeof(result) + kBookkeeping + heapBytes(statistics.codeUse) +
                                   heapBytes(statistics.errors.bins()) +
                                   heapBytes(statistics.scales.bins()) + heapBytes(result.experts));
}

}  // namespace

struct ResultCache::Shelf {
  ResultPointer at(std::size_t place) const { return {block, &(*block)[place]}; }

  std::shared_ptr<const ResultBlock> block;
  std::uint64_t model = 0;
  std::int64_t bytes = 0;
  std::atomic<bool> wasFound = false;
};

class ResultCache::SpentBlocks : public std::enable_shared_from_this<SpentBlocks> {
 public:
  /// A large block comes here when its last result is dropped.
  std::shared_ptr<const ResultBlock> share(ResultBlock results) {
    constexpr std::size_t kLargeBlock = 64;
    if (results.size() < kLargeBlock) return std::make_shared<ResultBlock>(std::move(results));
    std::list<Block> own;  // Splicing cannot fail, as a destructor demands.
    const ResultBlock* block = &own.emplace_back(Block{std::move(results)}).results;
    return {block, [own = std::move(own), place = weak_from_this()](const ResultBlock*) mutable {
              if (const std::shared_ptr<SpentBlocks> spent = place.lock()) {
                const std::scoped_lock lock(spent->mutex_);
                spent->blocks_.splice(spent->blocks_.end(), own);
              }
              own.clear();
            }};
  }

  /// Frees what this thread made, or else another's. False if there is none. The allocator has a
  /// lock for each thread's memory, for which that thread would wait.
  bool freeOne() {
    std::list<Block> taken;  // It outlives the lock.
    const std::scoped_lock lock(mutex_);
    if (blocks_.empty()) return false;
    const auto own = std::ranges::find(blocks_, std::this_thread::get_id(), &Block::maker);
    taken.splice(taken.end(), blocks_, own == blocks_.end() ? blocks_.begin() : own);
    return true;
  }

 private:
  struct Block {
    ResultBlock results;
    std::thread::id maker = std::this_thread::get_id();
  };

  std::mutex mutex_;
  std::list<Block> blocks_;
};

ResultPointer ResultCache::Index::find(const Key& key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  const ShelfPointer shelf = entry == entries_.end() ? nullptr : entry->shelf.lock();
  if (!shelf) return nullptr;
  shelf->wasFound = true;
  return shelf->at(entry->place);
}

ResultPointer ResultCache::Index::add(Key key, const ShelfPointer& shelf, std::size_t place) {
  std::erase_if(entries_, [&](const Entry& old) { return old.shelf.expired() || old.key == key; });
  entries_.push_back({std::move(key), shelf, place});
  return shelf->at(place);
}

ResultCache::ResultCache(std::int64_t budget)
    : budget_(budget), spent_(std::make_shared<SpentBlocks>()) {}

ResultCache::ShelfPointer ResultCache::insert(std::uint64_t model, ResultBlock results) {
  spent_->freeOne();  // One goes for each that comes, so they cannot pile up.
  auto shelf = std::make_shared<Shelf>();
  shelf->model = model;
  for (const TensorResult& result : results) shelf->bytes += footprint(result);
  shelf->block = spent_->share(std::move(results));

  const std::scoped_lock lock(mutex_);
  shelves_.push_back(shelf);
  bytes_ += shelf->bytes;
  while (bytes_ > budget_ && !shelves_.empty()) {
    const ShelfPointer& oldest = shelves_.front();
    if (oldest->wasFound.exchange(false)) {
      shelves_.push_back(oldest);
    } else {
      bytes_ -= oldest->bytes;
    }
    shelves_.pop_front();
  }
  return shelf;
}

void ResultCache::forget(std::uint64_t model) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(shelves_, [&](const ShelfPointer& shelf) {
    if (shelf->model == model) bytes_ -= shelf->bytes;
    return shelf->model == model;
  });
}

void ResultCache::freeSpent() {
  while (spent_->freeOne()) {
  }
}

}  // namespace quantscope
