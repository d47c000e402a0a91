#include "engine/model/model.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

#include "engine/model/natural_order.h"

namespace quantscope {

std::int64_t TensorInfo::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t length : shape) count *= length;
  return count;
}

std::int64_t TensorInfo::readableBytes() const {
  return type == DataType::Other ? storedBytes : elements() * bytesOf(type);
}

Model::Model(Catalogue catalogue)
    : catalogue_(std::make_shared<Catalogue>(std::move(catalogue))), id_(newId()) {}

std::uint64_t Model::newId() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

std::optional<std::size_t> Model::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors(), name, naturalLess, &TensorInfo::name);
  if (found == tensors().end() || found->name != name) return std::nullopt;
  return static_cast<std::size_t>(found - tensors().begin());
}

void Model::readPlane(std::size_t tensor, int /*plane*/, std::int64_t /*offset*/,
                      std::span<std::byte> /*out*/) const {
  throw std::out_of_range(tensors().at(tensor).name + " has no packed planes");
}

}  // namespace quantscope
