#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "engine/analysis/results.h"

namespace quantscope {

/// Remembers results within a byte budget, and forgets the least recently used first.
class ResultCache {
 public:
  struct Key {
    std::uint64_t model = 0;
    std::uint64_t calibration = 0;
    std::size_t tensor = 0;
    Scheme scheme;  ///< As it was assigned, before a mixed scheme chose.
    bool operator==(const Key&) const = default;
  };

  explicit ResultCache(std::int64_t budget) : budget_(budget) {}

  /// Null if it is not there.
  ResultPointer find(const Key& key);
  void insert(const Key& key, ResultPointer result);
  void forget(std::uint64_t model);

 private:
  struct Entry {
    Key key;
    ResultPointer result;
  };
  struct Hash {
    std::size_t operator()(const Key& key) const;
  };
  using Position = std::list<Entry>::iterator;

  Position erase(Position entry);

  std::int64_t budget_;
  std::int64_t bytes_ = 0;
  std::list<Entry> entries_;  ///< The most recently used is last.
  std::unordered_map<Key, Position, Hash> index_;
};

}  // namespace quantscope
