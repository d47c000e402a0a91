#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace quantscope {

/// The few most recently used values of any number of owners, each at a position. Sources share
/// one, so that their memory does not grow with the number of tensors. Any thread may call.
template <typename Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t capacity) : capacity_(capacity) {}

  /// The owner's value with the greatest position in [`least`, `most`], or null.
  std::shared_ptr<const Value> find(const void* owner, std::int64_t least, std::int64_t most) {
    const std::scoped_lock lock(mutex_);
    auto best = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->owner != owner || entry->position < least || entry->position > most) continue;
      best = entry;
      least = entry->position;
    }
    if (best == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, best);
    return best->value;
  }

  void put(const void* owner, std::int64_t position, std::shared_ptr<const Value> value) {
    const std::scoped_lock lock(mutex_);
    entries_.remove_if([&](const Entry& e) { return e.owner == owner && e.position == position; });
    entries_.push_front({owner, position, std::move(value)});
    if (entries_.size() > capacity_) entries_.pop_back();
  }

  /// An owner calls this before it goes, since its address may be used again.
  void forget(const void* owner) {
    const std::scoped_lock lock(mutex_);
    entries_.remove_if([&](const Entry& entry) { return entry.owner == owner; });
  }

 private:
  struct Entry {
    const void* owner;
    std::int64_t position;
    std::shared_ptr<const Value> value;
  };

  std::size_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace quantscope
