#include "engine/model/turn.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "engine/io/limits.h"
#include "engine/io/views.h"

namespace quantscope {
namespace {

using Lengths = std::vector<std::int64_t>;

Lengths firstAxes(std::size_t count) {
  Lengths axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Lengths permuted(std::span<const std::int64_t> values, const Lengths& axes) {
  Lengths result;
  result.reserve(axes.size());
  for (const std::int64_t axis : axes) result.push_back(values[axis]);
  return result;
}

Turn permutation(std::span<const std::int64_t> shape, const Lengths& axes) {
  return {{shape.begin(), shape.end()}, axes, permuted(shape, axes)};
}

/// `values`, an array of `shape`, with its axes in the order `axes`.
Extent withAxes(const Extent& values, DataType type, const Lengths& shape, const Lengths& axes) {
  Lengths strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return rowMajor(values, {bytesOf(type), 0, permuted(shape, axes), permuted(strides, axes)})
      .value();
}

std::optional<std::int64_t> weightsWithinLimit(const Lengths& shape) {
  if (std::ssize(shape) > limits::kRank) return std::nullopt;
  std::int64_t bound = 1;
  std::int64_t weights = 1;
  for (const std::int64_t length : shape) {
    if (length < 0 || length > limits::kElements / bound) return std::nullopt;
    bound *= std::max<std::int64_t>(length, 1);
    weights *= length;
  }
  return weights;
}

}  // namespace

std::optional<Turn> turnByRoles(std::span<const std::int64_t> shape,
                                std::span<const AxisRole> roles) {
  if (roles.size() != shape.size() || std::ranges::count(roles, AxisRole::Output) == 0 ||
      std::ranges::count(roles, AxisRole::Input) == 0) {
    return std::nullopt;
  }
  Turn turn{{shape.begin(), shape.end()}, firstAxes(shape.size())};
  std::ranges::stable_sort(turn.axes, {}, [&](std::int64_t axis) { return roles[axis]; });
  AxisRole last = AxisRole::Stack;
  for (const std::int64_t axis : turn.axes) {
    if (roles[axis] == AxisRole::Stack || roles[axis] != last) turn.shape.push_back(1);
    turn.shape.back() *= shape[axis];
    last = roles[axis];
  }
  if (std::ranges::is_sorted(turn.axes) && turn.shape == turn.sourceShape) return std::nullopt;
  return turn;
}

std::vector<AxisRole> einsumRoles(std::string_view equation, int operand) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t comma = text.find(',');
  const std::size_t arrow = text.find("->");
  if (std::ranges::count(text, ',') != 1 || arrow == std::string::npos || arrow < comma) return {};
  std::string own = text.substr(0, comma);
  std::string other = text.substr(comma + 1, arrow - comma - 1);
  if (operand != 0) std::swap(own, other);

  std::vector<AxisRole> roles;
  for (const char letter : own) {
    if (letter == '.') return {};
    if (text.find(letter, arrow) == std::string::npos) {
      roles.push_back(AxisRole::Input);
    } else {
      roles.push_back(other.find(letter) == std::string::npos ? AxisRole::Output : AxisRole::Stack);
    }
  }
  return roles;
}

Turn transposition(std::span<const std::int64_t> shape) {
  Lengths axes = firstAxes(shape.size());
  std::swap(axes.rbegin()[0], axes.rbegin()[1]);
  return permutation(shape, axes);
}

Turn convolutionTurn(std::span<const std::int64_t> shape) {
  Lengths axes = firstAxes(shape.size() - 2);
  axes.insert(axes.begin(), {std::ssize(shape) - 1, std::ssize(shape) - 2});
  return permutation(shape, axes);
}

bool isValid(const Turn& turn) {
  const std::optional<std::int64_t> weights = weightsWithinLimit(turn.sourceShape);
  return weights && weights == weightsWithinLimit(turn.shape) && turn.shape.size() >= 2 &&
         std::ranges::is_permutation(turn.axes, firstAxes(turn.sourceShape.size()));
}

void setTurned(StoredTensor& tensor, bool turned) {
  TensorInfo& info = tensor.info;
  if (!info.turn || info.turned == turned) return;
  const Turn& turn = *info.turn;
  tensor.values = turned ? withAxes(tensor.values, info.type, turn.sourceShape, turn.axes)
                         : inSourceOrder(info, tensor.values);
  info.shape = turned ? turn.shape : turn.sourceShape;
  info.turned = turned;
  info.rearranged = turned ? "transposed" : "";
  info.dequantized |= info.packed.has_value();
  info.packed.reset();
  info.actOrder.reset();
  tensor.planes.clear();
}

void transpose(StoredTensor& matrix) {
  TensorInfo& info = matrix.info;
  if (info.turn && info.turn->sourceShape.size() == 2) return setTurned(matrix, !info.turned);
  // It is [outputs, inputs], and becomes a matrix that would be turned.
  info.turn = transposition(transposition(info.shape).shape);
  info.turned = true;
  setTurned(matrix, false);
  info.rearranged = "transposed";
}

void turnLike(const TensorInfo& other, StoredTensor& tensor) {
  TensorInfo& info = tensor.info;
  if (!isFloating(info.type) || info.sourceShape() != other.sourceShape()) return;
  if (info.turned && other.turned && info.turn == other.turn) return;
  // A square that the other file is not known to store inputs first may be either way round.
  if (!other.turn && info.shape == other.shape) return;
  setTurned(tensor, false);
  if (!other.turned) return;
  info.turn = other.turn;
  setTurned(tensor, true);
}

Extent inSourceOrder(const TensorInfo& tensor, const Extent& values) {
  if (!tensor.turned) return values;
  const Turn& turn = *tensor.turn;
  Lengths inverse(turn.axes.size());
  for (std::int64_t i = 0; i < std::ssize(inverse); ++i) inverse[turn.axes[i]] = i;
  return withAxes(values, tensor.type, permuted(turn.sourceShape, turn.axes), inverse);
}

std::shared_ptr<const Model> withSourceAxes(const std::shared_ptr<const Model>& model) {
  if (std::ranges::none_of(model->tensors(), &TensorInfo::turned)) return model;
  Contents contents = contentsOf(model);
  for (StoredTensor& tensor : contents.tensors) setTurned(tensor, false);
  return makeModel(model->catalogue(), std::move(contents));
}

std::vector<std::int64_t> sourceIndexOf(const TensorInfo& tensor, std::int64_t weight) {
  const Lengths& shape = tensor.sourceShape();
  Lengths index(shape.size());
  for (std::size_t i = shape.size(); i-- > 0 && weight > 0;) {
    const std::size_t axis = tensor.turned ? tensor.turn->axes[i] : i;
    index[axis] = weight % shape[axis];
    weight /= shape[axis];
  }
  return index;
}

}  // namespace quantscope
