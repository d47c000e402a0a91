#include "engine/targets/gguf/head_importance.h"

#include <algorithm>
#include <cmath>

#include "engine/model/float_conversion.h"
#include "engine/targets/gguf/tensor_rules.h"

namespace quantscope::gguf {
namespace {

std::optional<std::size_t> findStored(const PreparedModel& model, std::string_view name) {
  const auto found = std::ranges::find(model.tensors(), name, storedName);
  if (found == model.tensors().end()) return std::nullopt;
  return found - model.tensors().begin();
}

/// Empty unless there is such a vector of `length` numbers.
std::vector<float> vectorNamed(const PreparedModel& model, std::string_view name,
                               std::int64_t length) {
  const std::optional<std::size_t> tensor = findStored(model, name);
  if (!tensor) return {};
  const TensorInfo& info = model.tensors()[*tensor];
  if (!isFloating(info.type) || info.elements() != length) return {};
  std::vector<std::byte> stored(info.readableBytes());
  model.read(*tensor, 0, stored);
  std::vector<float> values(length);
  convertFloats(info.type, stored, DataType::F32, std::as_writable_bytes(std::span(values)).data());
  return values;
}

}  // namespace

std::vector<float> importanceFromFinalNorm(const PreparedModel& model, std::size_t tensor) {
  const TensorInfo& info = model.tensors()[tensor];
  if (info.shape.empty() || headOf(model) != tensor) return {};
  std::vector<float> squares = vectorNamed(model, "output_norm.weight", info.shape.back());
  if (squares.empty()) return {};
  std::vector<float> biases = vectorNamed(model, "output_norm.bias", info.shape.back());
  biases.resize(squares.size());
  for (std::size_t i = 0; i < squares.size(); ++i) {
    squares[i] = squares[i] * squares[i] + biases[i] * biases[i];
    if (!std::isfinite(squares[i])) return {};
  }
  // A small gain often tames a channel that is huge, so it is no sign of a small input.
  std::vector<float> sorted = squares;
  const auto median = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, median);
  for (float& square : squares) square = std::max(square, *median);
  return squares;
}

}  // namespace quantscope::gguf
