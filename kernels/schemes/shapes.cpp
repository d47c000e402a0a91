// How a scheme meets a tensor's shape.

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "kernels/schemes/layout.h"

namespace quantscope {
namespace {

std::int64_t productOf(std::span<const std::int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
}

/// A third axis alone does not tell a convolution from stacked experts; a short last one does.
bool isConvolution(std::span<const std::int64_t> shape) {
  constexpr std::int64_t kLongestKernel = 31;
  return shape.size() > 3 || (shape.size() == 3 && shape.back() <= kLongestKernel);
}

}  // namespace

Matrix matrixOf(const Scheme& scheme, std::span<const std::int64_t> shape, bool channelsFirst) {
  const RowRule rule = scheme.has(Flag::Tiled) ? RowRule::LastAxis : scheme.type->rowRule;
  if (shape.empty() || rule == RowRule::Flat || scheme.grouping == Grouping::Tensor) {
    return {1, productOf(shape)};
  }
  const bool byFilter = rule == RowRule::Natural && channelsFirst && isConvolution(shape);
  const std::size_t rowAxes = byFilter ? 1 : shape.size() - 1;
  return {productOf(shape.first(rowAxes)), productOf(shape.subspan(rowAxes))};
}

Adapted adaptToShape(const Scheme& wanted, std::span<const std::int64_t> shape,
                     bool channelsFirst) {
  const Matrix matrix = matrixOf(wanted, shape, channelsFirst);
  const bool rowsDivide = wanted.blockSize == 0 || matrix.columns % wanted.blockSize == 0;
  if (wanted.has(Flag::Tiled) && (!rowsDivide || matrix.rows % kTileSize != 0)) {
    Scheme untiled = wanted;
    untiled.set(Flag::Tiled, false);
    return {untiled, fmt::format("tiles need a multiple of {} rows and of {} columns", kTileSize,
                                 wanted.blockSize)};
  }
  if (rowsDivide || wanted.type->fallback.empty()) return {wanted};

  Scheme other = parseScheme(wanted.type->fallback);
  other.set(Flag::Search, wanted.has(Flag::Search));
  return {adaptToShape(nearestScheme(other), shape, channelsFirst).scheme,
          fmt::format("{}'s blocks of {} do not divide rows of {}", wanted.type->name,
                      wanted.blockSize, matrix.columns)};
}

}  // namespace quantscope
