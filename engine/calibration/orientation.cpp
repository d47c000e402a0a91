#include "engine/calibration/orientation.h"

#include <algorithm>
#include <vector>

#include "engine/model/turn.h"

namespace quantscope {
namespace {

/// The kernels take no longer axis, nor a larger matrix that they cannot cut.
constexpr std::int64_t kLongest = std::int64_t{1} << 30;
constexpr std::int64_t kMostExperts = 1 << 20;

/// Whether the source of `matrices` holds each of them transposed, or else as it is. Nothing if it
/// interleaves their axes in another way.
std::optional<bool> storesInputsFirst(const Turn& turn, const Calibration& matrices) {
  std::vector<std::int64_t> axes = turn.axes;
  std::erase_if(axes, [&](std::int64_t axis) { return turn.sourceShape[axis] == 1; });
  if (std::ranges::is_sorted(axes)) return false;
  if (matrices.experts > 1) {
    if (axes.front() != std::ranges::min(axes)) return std::nullopt;
    axes.erase(axes.begin());
  }
  const auto inputs = std::ranges::min_element(axes);
  std::int64_t outputs = 1;
  for (auto axis = axes.begin(); axis != inputs; ++axis) outputs *= turn.sourceShape[*axis];
  std::ranges::rotate(axes, inputs);
  if (outputs != matrices.outputs || !std::ranges::is_sorted(axes)) return std::nullopt;
  return true;
}

}  // namespace

std::optional<Calibration> extentsOf(const TensorInfo& tensor) {
  std::span<const std::int64_t> shape = tensor.turn ? tensor.turn->shape : tensor.shape;
  if (shape.size() == 4 && shape[2] == 1 && shape[3] == 1) shape = shape.first(2);
  if (!isFloating(tensor.type) || tensor.elements() == 0 || shape.size() < 2 || shape.size() > 3) {
    return std::nullopt;
  }
  Calibration extents{.experts = shape.size() == 3 ? shape[0] : 1,
                      .outputs = shape[shape.size() - 2],
                      .inputs = shape.back()};
  if (tensor.turn && !tensor.turned) {
    const std::optional<bool> inputsFirst = storesInputsFirst(*tensor.turn, extents);
    if (!inputsFirst) return std::nullopt;
    extents.inputsFirst = *inputsFirst;
  }
  if (extents.experts > kMostExperts || extents.outputSpan() > kLongest) return std::nullopt;
  return extents;
}

std::optional<Calibration> convolutionExtentsOf(const TensorInfo& tensor) {
  if (!isFloating(tensor.type) || tensor.turn || tensor.shape.size() < 3 || tensor.shape[0] < 2 ||
      tensor.elements() == 0 || tensor.elements() > kLongest) {
    return std::nullopt;
  }
  return Calibration{.outputs = tensor.shape[0], .inputs = tensor.elements() / tensor.shape[0]};
}

bool hasPermutedInputs(const TensorInfo& tensor) {
  return tensor.turned && !tensor.exportName.empty() && tensor.shape.size() == 2 &&
         tensor.turn->axes[0] == 0 && tensor.turn->sourceShape[0] == tensor.shape[0] &&
         !std::ranges::is_sorted(tensor.turn->axes);
}

std::vector<std::int64_t> inputOrderOf(const TensorInfo& tensor) {
  const std::vector<std::int64_t>& shape = tensor.sourceShape();
  std::vector<std::int64_t> order(tensor.shape.back());
  for (std::int64_t input = 0; input < std::ssize(order); ++input) {
    const std::vector<std::int64_t> index = sourceIndexOf(tensor, input);
    for (std::size_t axis = 1; axis < shape.size(); ++axis)
      order[input] = order[input] * shape[axis] + index[axis];
  }
  return order;
}

}  // namespace quantscope
