#include "engine/analysis/result_cache.h"

#include <functional>

namespace quantscope {
namespace {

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

std::size_t ResultCache::Hash::operator()(const Key& key) const {
  std::size_t hash = std::hash<const SchemeType*>()(key.scheme.type);
  for (const std::size_t part :
       {key.model, key.calibration, static_cast<std::size_t>(key.scheme.blockSize), key.tensor}) {
    hash = hash * 1000003 + part;
  }
  return hash;
}

ResultPointer ResultCache::find(const Key& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->result;
}

void ResultCache::insert(const Key& key, ResultPointer result) {
  if (const auto found = index_.find(key); found != index_.end()) erase(found->second);
  bytes_ += footprint(*result);
  index_.emplace(key, entries_.insert(entries_.end(), {key, std::move(result)}));
  while (bytes_ > budget_ && !entries_.empty()) erase(entries_.begin());
}

void ResultCache::forget(std::uint64_t model) {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    entry = entry->key.model == model ? erase(entry) : std::next(entry);
  }
}

ResultCache::Position ResultCache::erase(Position entry) {
  bytes_ -= footprint(*entry->result);
  index_.erase(entry->key);
  return entries_.erase(entry);
}

}  // namespace quantscope
