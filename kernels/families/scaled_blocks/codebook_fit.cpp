// level = Σ importance · scale · w / Σ importance · scale², over the weights that got its code, in
// turn with encoding (Lloyd, "Least squares quantization in PCM", 1982), on a sample of the tensor.
// The back end encodes; as its bytes are the same everywhere, so is the result.

#include <algorithm>

#include "kernels/codec/codec_of.h"
#include "kernels/codec/load.h"
#include "kernels/codec/packing.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"

namespace quantscope {
namespace {

constexpr std::int64_t kSampleWeights = 1 << 17;
constexpr std::int64_t kSamplePieces = 32;
constexpr int kRounds = 16;

/// Over-relaxation, by an empirical factor: levels hold one another back, so each is moved further.
constexpr double kOvershoot = 1.8;

struct Sample {
  std::vector<float> weights;
  std::vector<float> importance;
};

/// Evenly spread runs of whole blocks, and for a small tensor all of it.
Sample sampleOf(const TensorPasses& passes, const Fit& fit) {
  const std::int64_t size = fit.matrix.size();
  const std::int64_t block = fit.scheme.blockSize;
  const std::int64_t each =
      size <= kSampleWeights ? size : roundUp(kSampleWeights / kSamplePieces, block);
  const std::int64_t pieces = std::max<std::int64_t>(1, std::min(size, kSampleWeights) / each);
  Sample sample;
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    const std::int64_t first = size / pieces * piece / block * block;
    const std::int64_t count = std::min(each, size - first);
    const std::vector<float> weights =
        fetchFloats(passes.backend, passes.read({first, {1, count}}));
    sample.weights.insert(sample.weights.end(), weights.begin(), weights.end());
    for (std::int64_t i = first; fit.importance && i < first + count; ++i) {
      sample.importance.push_back(fit.importanceAt(i));
    }
  }
  return sample;
}

/// One round. It leaves the levels as they are, and says so, if they would cross or meet.
bool moveLevels(Backend& backend, const Sample& sample, Fit& fit) {
  const Layout layout(fit.scheme, fit.matrix);
  const ItemWriter items(layout);
  const QuantizeJob job{&fit,
                        {0, fit.matrix},
                        {sample.weights.data(), FloatType::F32, fit.matrix.size()},
                        items.planes};
  backend.encode({&job, 1});

  const Codec codec = codecOf(fit.scheme);
  std::vector<std::uint8_t> codes(roundUp(fit.matrix.size(), 32));
  unpackCodes(codec, job.planes[0], sample.weights.size(), codes.data());
  std::vector<double> pulls(fit.levels.size());
  std::vector<double> masses(fit.levels.size());
  const int bytes = scaleBytesOf(codec);
  for (std::int64_t block = 0; block < layout.blockCount(); ++block) {
    const double scale =
        scaleValue(codec.scaleType, loadNumber(&job.planes[1][block * bytes], bytes));
    const Range range = layout.weightsOf(block);
    for (std::int64_t i = range.begin; i < range.end; ++i) {
      const double weight = sample.importance.empty() ? scale : scale * sample.importance[i];
      pulls[codes[i]] += weight * sample.weights[i];
      masses[codes[i]] += weight * scale;
    }
  }

  for (const double overshoot : {kOvershoot, 1.0}) {
    std::vector<float> levels = fit.levels;
    for (std::size_t i = 0; i < levels.size(); ++i) {
      if (masses[i] == 0) continue;
      const double moved = levels[i] + overshoot * (pulls[i] / masses[i] - levels[i]);
      levels[i] = static_cast<float>(std::clamp(moved, -1.0, 1.0));
    }
    if (std::ranges::adjacent_find(levels, std::greater_equal<>()) != levels.end()) continue;
    fit.levels = levels;
    return true;
  }
  return false;
}

}  // namespace

std::vector<float> fitCodebook(const TensorPasses& passes, const Fit& fit) {
  if (fit.matrix.size() == 0) return fit.levels;
  const Sample sample = sampleOf(passes, fit);
  Fit trial = fit;
  trial.scheme.set(Flag::Tiled, false);
  trial.matrix = {1, std::ssize(sample.weights)};
  if (fit.importance)
    trial.importance = std::make_shared<const std::vector<float>>(sample.importance);
  for (int round = 0; round < kRounds && moveLevels(passes.backend, sample, trial); ++round) {
  }

  // The sample can miss the outliers that matter most, so the whole tensor has the last word.
  std::vector<Fit> both = {fit, fit};
  both[1].levels = trial.levels;
  const std::vector<double> errors = passes.sum(both, Measures::Error);
  return errors[1] < errors[0] ? trial.levels : fit.levels;
}

}  // namespace quantscope
