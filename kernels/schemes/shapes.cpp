// How a scheme meets a tensor's shape.

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "kernels/schemes/family.h"
#include "kernels/schemes/placement.h"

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

/// Why a scheme that has a fallback should give way to it, or nothing.
std::string misfitOf(const Scheme& scheme, Matrix matrix) {
  if (const Placement* own = familyOf(scheme).records(scheme, scheme.blockSize).placement) {
    return own->misfit(scheme, matrix);
  }
  if (matrix.columns % scheme.blockSize == 0) return {};
  return fmt::format("{}'s blocks of {} do not divide rows of {}", scheme.type->name,
                     scheme.blockSize, matrix.columns);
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
  std::string misfit = wanted.type->fallback.empty() ? "" : misfitOf(wanted, matrix);
  if (misfit.empty()) return {wanted};

  Scheme other = parseScheme(wanted.type->fallback);
  other.set(Flag::Search, wanted.has(Flag::Search));
  return {adaptToShape(nearestScheme(other), shape, channelsFirst).scheme, std::move(misfit)};
}

}  // namespace quantscope
