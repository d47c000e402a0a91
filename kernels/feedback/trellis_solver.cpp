#include "kernels/feedback/trellis_solver.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantscope {

bool TrellisSolver::factor(const float* hessian, std::int64_t size, Damping damping,
                           std::vector<float> inputScales) {
  order_ = arrange(hessian, size, damping);
  if (order_ == nullptr) return false;
  inputScales_ = std::move(inputScales);

  // The scaled matrix gets a mean diagonal of 1.
  double trace = 0;
  for (std::int64_t j = 0; j < size; ++j)
    trace += order_->diagonal[j] * std::pow(inputScales_[j], 2);
  if (trace == 0) return false;
  std::vector<float> scales = inputScales_;
  for (float& scale : scales)
    scale *= static_cast<float>(std::sqrt(static_cast<double>(size) / trace));
  return factorRotated(scales);
}

double TrellisSolver::meanDiagonal(std::span<const float> scales) const {
  double sum = 0;
  double shares = 0;
  for (std::size_t j = 0; j < order_->diagonal.size(); ++j) {
    const double share = std::pow(scales[j], 2);
    sum += share * order_->diagonal[j];
    shares += share;
  }
  return sum / shares * order_->unit;
}

TrellisSolver::Solution TrellisSolver::solve(std::span<const float> weights, const Chunk& chunk,
                                             int bits, const Progress& progress) {
  using namespace trellis;
  CodedMatrix coded{chunk.matrix, bits};
  coded.scales.inputs = inputScales_;
  coded.scales.outputs =
      outputScalesOf(weights, chunk, inputScales_, spreadOf(bits, Rounding::WithFeedback)).values;
  coded.rings.resize(paddedOf(chunk.matrix).size() * bits / 32);
  sweep(rotated(weights, chunk.matrix, coded.scales, bits), coded, progress);
  const double loss = refitOutputScales(weights, coded);
  return {std::move(coded), loss};
}

/// A row's values are linear in its scale, so least squares under H gives a better one.
double TrellisSolver::refitOutputScales(std::span<const float> weights,
                                        trellis::CodedMatrix& coded) {
  std::vector<float> decoded(weights.size());
  coded.decode(decoded.data());
  std::vector<float> errors(weights.size());
  std::ranges::transform(weights, decoded, errors.begin(), std::minus());
  const std::vector<float> weighedErrors = timesHessian(errors);
  const std::vector<float> weighedValues = timesHessian(decoded);

  std::vector<double> losses(coded.matrix.rows);
  tbb::parallel_for(std::int64_t{0}, coded.matrix.rows, [&](std::int64_t row) {
    const auto dot = [&](const std::vector<float>& one, const std::vector<float>& other) {
      const float* first = &one[row * coded.matrix.columns];
      return std::inner_product(first, first + coded.matrix.columns,
                                &other[row * coded.matrix.columns], 0.0, std::plus(),
                                std::multiplies<double>());
    };
    losses[row] = dot(errors, weighedErrors);
    const double slope = dot(decoded, weighedErrors);
    const double curvature = dot(decoded, weighedValues);
    if (!(curvature > 0) || !std::isfinite(slope)) return;
    float& scale = coded.scales.outputs[row];
    const float better =
        roundScale(ScaleType::F16, scale * static_cast<float>(1 + slope / curvature)).value;
    const double change = static_cast<double>(better) / scale - 1;
    losses[row] += change * (change * curvature - 2 * slope);
    scale = better;
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0) * order_->unit;
}

}  // namespace quantscope
