#include "kernels/fit.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace quantscope {
namespace {

constexpr std::int64_t kPassChunkWeights = 1 << 23;

Fit bestOfMixed(const TensorPasses& passes, const Fit& mixed) {
  Fit best;
  double leastError = INFINITY;
  for (const std::string_view text : mixed.scheme.type->candidates) {
    Fit fit = mixed;
    fit.scheme = parseScheme(text);
    fit.scheme.set(Flag::Search, mixed.scheme.has(Flag::Search));
    const std::int64_t shape[] = {mixed.matrix.rows, mixed.matrix.columns};
    fit.matrix = matrixOf(fit.scheme, shape, false);
    const double error = passes.sum({&fit, 1}, Measures::Error).front();
    if (error >= leastError) continue;
    best = fit;
    leastError = error;
  }
  return best;
}

}  // namespace

std::vector<double> TensorPasses::sum(std::span<const Fit> fits, Measures what) const {
  const Layout layout(fits.front().scheme, fits.front().matrix);
  std::vector<ExactSum> totals(fits.size());
  for (const Chunk& chunk : layout.chunks({0, layout.matrix().size()}, kPassChunkWeights)) {
    const Weights weights = read(chunk);
    std::vector<QuantizeJob> jobs;
    jobs.reserve(fits.size());
    for (const Fit& fit : fits) jobs.push_back({&fit, chunk, weights});
    const std::vector<ExactSum> sums = backend.sum(jobs, what);
    for (std::size_t i = 0; i < sums.size(); ++i) totals[i].add(sums[i]);
  }
  std::vector<double> values(totals.size());
  std::ranges::transform(totals, values.begin(), &ExactSum::value);
  return values;
}

std::vector<float> fetchFloats(Backend& backend, Weights weights) {
  std::vector<float> stored(weights.count);
  std::vector<float> values(weights.count);
  backend.copy(stored.data(), weights.data, weights.count * bytesOf(weights.type));
  widen({stored.data(), weights.type, weights.count}, values.data());
  return values;
}

std::shared_ptr<const std::vector<float>> normalizedImportance(std::span<const float> importance) {
  if (importance.empty()) return nullptr;
  if (!std::ranges::all_of(importance, [](float value) { return value >= 0 && isFinite(value); })) {
    throw std::invalid_argument("an importance weight is negative, NaN or infinite");
  }
  const float largest = std::ranges::max(importance);
  if (largest == 0) return nullptr;
  // A column that the calibration never used still counts a little, or it could be clipped at will.
  constexpr float kLeast = 0x1p-20F;
  std::vector<float> weights(importance.begin(), importance.end());
  for (float& weight : weights) weight = std::max(weight / largest, kLeast);
  return std::make_shared<const std::vector<float>>(std::move(weights));
}

Fit fitTensor(Backend& backend, const Scheme& scheme, Matrix matrix, const Profile& profile,
              const ChunkReader& read, std::span<const float> importance) {
  if (!importance.empty() && matrix.size() % std::ssize(importance) != 0) {
    throw std::invalid_argument("the importance weights do not fit the tensor's columns");
  }
  const float magnitude = std::max(std::abs(profile.minimum), std::abs(profile.maximum));
  Fit fit{.scheme = scheme,
          .matrix = matrix,
          .minimum = profile.minimum,
          .maximum = profile.maximum,
          .perUnit = std::ldexp(0.5F, -std::ilogb(std::max(magnitude, FLT_MIN))),
          .levels = scheme.codebook,
          .importance = normalizedImportance(importance)};
  const TensorPasses passes{backend, read};
  if (!scheme.type->candidates.empty()) return bestOfMixed(passes, fit);
  if (familyOf(scheme).fit != nullptr) familyOf(scheme).fit(fit, passes);
  return fit;
}

}  // namespace quantscope
