#include "engine/analysis/slab_pool.h"

#include <algorithm>

namespace quantscope {

SlabPool::Room SlabPool::take(std::int64_t bytes, std::int64_t outlook) {
  const std::int64_t size = roundUp(bytes, kAlignment);
  std::size_t index = 0;
  while (index < slabs_.size() && slabs_[index].size - slabs_[index].used < size) ++index;
  if (index == slabs_.size() && !addSlab(size, outlook)) return {};

  Slab& slab = slabs_[index];
  const Room room{slab.memory.get() + slab.used, index};
  slab.used += size;
  return room;
}

void SlabPool::clear() {
  slabs_.clear();
  allocated_ = 0;
  smallestRefused_ = INT64_MAX;
}

std::int64_t SlabPool::capacity() const {
  return std::clamp<std::int64_t>(allocated_ + backend_.freeDeviceMemory() - limits_.headroomBytes,
                                  0, limits_.residentBytes);
}

std::shared_ptr<const std::int64_t> SlabPool::lend(std::int64_t bytes) {
  std::shared_ptr<const std::int64_t> limit = limitWhileLent_.lock();
  if (!limit) limit = std::make_shared<std::int64_t>(capacity() - bytes);
  limitWhileLent_ = limit;
  return limit;
}

std::shared_ptr<const std::int64_t> SlabPool::setAside(std::int64_t bytes) {
  auto amount = std::make_shared<const std::int64_t>(bytes);
  setAside_ = amount;
  return amount;
}

std::int64_t SlabPool::limit() const {
  const std::shared_ptr<const std::int64_t> lowered = limitWhileLent_.lock();
  const std::shared_ptr<const std::int64_t> aside = setAside_.lock();
  const std::int64_t bytes = (lowered ? *lowered : limits_.residentBytes) - (aside ? *aside : 0);
  return std::max<std::int64_t>(bytes, 0);
}

bool SlabPool::addSlab(std::int64_t least, std::int64_t outlook) {
  std::int64_t available = limit() - allocated_;
  if (least > available || least >= smallestRefused_) return false;
  const bool onDevice = backend_.hasOwnMemory();
  if (onDevice) {
    available = std::min(available, backend_.freeDeviceMemory() - limits_.headroomBytes);
  }

  // Free memory may be fragmented, or taken by another program meanwhile.
  std::int64_t size = std::max(least, std::min({limits_.slabBytes, outlook, available}));
  while (size <= available) {
    if (Buffer memory = onDevice ? backend_.tryAllocate(size) : backend_.allocateStaging(size)) {
      slabs_.push_back({std::move(memory), size});
      allocated_ += size;
      return true;
    }
    if (size == least) break;
    size = std::max(least, size / 2);
  }
  if (limitWhileLent_.expired()) smallestRefused_ = least;  // What is lent will come back.
  return false;
}

}  // namespace quantscope
