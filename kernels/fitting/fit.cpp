#include "kernels/fit.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/fitting/surveyor.h"
#include "kernels/schemes/codebook.h"
#include "kernels/schemes/codec_of.h"

namespace quantscope {
namespace {

constexpr std::int64_t kSurveyChunk = 1 << 23;

Fit bestCandidate(const Surveyor& surveyor, const Fit& mixed) {
  Fit best;
  double leastError = INFINITY;
  for (const std::string_view text : mixed.scheme.type->candidates) {
    Fit fit = mixed;
    fit.scheme = parseScheme(text);
    fit.scheme.set(Flag::Search, mixed.scheme.has(Flag::Search));
    const std::int64_t shape[] = {mixed.matrix.rows, mixed.matrix.columns};
    fit.matrix = matrixOf(fit.scheme, shape, false);
    const double error = surveyor.errorOf(fit);
    if (error >= leastError) continue;
    best = fit;
    leastError = error;
  }
  return best;
}

float meanBlockMaximum(const Surveyor& surveyor, const Fit& fit) {
  const auto blocks = static_cast<double>(Layout(fit.scheme, fit.matrix).blockCount());
  const double sum = surveyor.survey({&fit, 1}, Survey::BlockMaxima).front() / fit.perUnit;
  return blocks == 0 ? 0 : static_cast<float>(sum / blocks);
}

}  // namespace

std::vector<double> Surveyor::survey(std::span<const Fit> fits, Survey what) const {
  const Layout layout(fits.front().scheme, fits.front().matrix);
  std::vector<ExactSum> totals(fits.size());
  for (const Chunk& chunk : layout.chunks({0, layout.matrix().size()}, kSurveyChunk)) {
    const Weights weights = read_(chunk);
    std::vector<QuantizeJob> jobs;
    jobs.reserve(fits.size());
    for (const Fit& fit : fits) jobs.push_back({&fit, chunk, weights});
    const std::vector<ExactSum> sums = backend_.survey(jobs, what);
    for (std::size_t i = 0; i < sums.size(); ++i) totals[i].add(sums[i]);
  }
  std::vector<double> values;
  values.reserve(totals.size());
  for (const ExactSum& total : totals) values.push_back(total.value());
  return values;
}

std::shared_ptr<const std::vector<float>> normalizedImportance(std::span<const float> importance) {
  if (importance.empty()) return nullptr;
  if (!std::all_of(importance.begin(), importance.end(),
                   [](float value) { return value >= 0 && isFinite(value); })) {
    throw std::invalid_argument("an importance weight is negative, NaN or infinite");
  }
  const float largest = *std::max_element(importance.begin(), importance.end());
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
  const float magnitude = Extrema{profile.minimum, profile.maximum}.magnitude();
  Fit fit{.scheme = scheme,
          .matrix = matrix,
          .minimum = profile.minimum,
          .maximum = profile.maximum,
          .perUnit = std::ldexp(0.5F, -std::ilogb(std::max(magnitude, FLT_MIN))),
          .levels = scheme.codebook,
          .importance = normalizedImportance(importance)};
  const Surveyor surveyor(backend, read);
  const Format& format = scheme.type->format;

  if (!scheme.type->candidates.empty()) return bestCandidate(surveyor, fit);
  if (scheme.grouping == Grouping::Tensor && scheme.has(Flag::Search)) {
    return searchTensorScale(surveyor, fit);
  }
  if (format.rule == ScaleRule::TwoLevel && magnitude != 0) {
    const float reach = smallFloatOf(8, 3).largest * codecOf(scheme).high;
    fit.factor = std::min(reach / magnitude, FLT_MAX);
  }
  if (scheme.has(Flag::Nested)) fit.factor = meanBlockMaximum(surveyor, fit);
  if (scheme.has(Flag::Fit)) {
    const std::span<const float> usual = levelsOf(*scheme.type);
    fit.levels.assign(usual.begin(), usual.end());
    fit.levels = fitCodebook(surveyor, fit);
  }
  return fit;
}

}  // namespace quantscope
