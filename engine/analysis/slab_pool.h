#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/analysis/work_limits.h"

namespace quantscope {

/// Hands out room for resident weights from a few large allocations, and frees it all at once.
class SlabPool {
 public:
  /// Lets the device read a tensor with its widest loads.
  static constexpr std::int64_t kAlignment = 256;

  struct Room {
    std::byte* data = nullptr;  ///< Null if there was none.
    std::size_t slab = 0;       ///< No copy may reach from one slab into another.
  };

  SlabPool(Backend& backend, const WorkLimits& limits) : backend_(backend), limits_(limits) {}

  /// `outlook` is the most that this and all later calls can ask for.
  Room take(std::int64_t bytes, std::int64_t outlook);
  void clear();

  /// The most that it could hold if nothing were lent.
  std::int64_t capacity() const;

  /// Leaves `bytes` of that unused for as long as the result lives.
  std::shared_ptr<const std::int64_t> lend(std::int64_t bytes);

  /// The same, beside what is lent.
  std::shared_ptr<const std::int64_t> setAside(std::int64_t bytes);
  bool holdsTooMuch() const { return allocated_ > limit(); }

 private:
  struct Slab {
    Buffer memory;
    std::int64_t size = 0;
    std::int64_t used = 0;
  };

  std::int64_t limit() const;
  bool addSlab(std::int64_t least, std::int64_t outlook);

  Backend& backend_;
  WorkLimits limits_;
  std::vector<Slab> slabs_;
  std::int64_t allocated_ = 0;
  std::weak_ptr<const std::int64_t> limitWhileLent_;
  std::weak_ptr<const std::int64_t> setAside_;
  std::int64_t smallestRefused_ = INT64_MAX;  ///< Asking the device again would cost time.
};

}  // namespace quantscope
