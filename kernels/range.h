#pragma once

#include <cstdint>

namespace quantscope {

/// A half-open run of weights, blocks or bytes.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(std::int64_t index) const { return begin <= index && index < end; }
  bool operator==(const Range&) const = default;
};

constexpr std::int64_t ceilDiv(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t roundUp(std::int64_t value, std::int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

}  // namespace quantscope
