#include "kernels/families/trellis/scales.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

namespace quantscope::trellis {
namespace {

/// Signs of outputs are drawn from here on, and those of inputs from zero.
constexpr std::uint64_t kFirstOutputSign = std::uint64_t{1} << 40;

/// Only a scale of zero is stored as zero.
StoredScale storedHalf(double scale) {
  constexpr double kLeast = 0x1p-24;
  if (scale == 0) return {.status = ScaleStatus::Zero};
  StoredScale stored =
      roundScale(ScaleType::F16, static_cast<float>(std::clamp(scale, kLeast, double{FLT_MAX})));
  if (scale < kLeast) stored.status = ScaleStatus::TooSmall;
  return stored;
}

/// Multiplies each 128 scales by one factor, so that energy / scale² has the mean `spread`².
void equalize(std::span<double> scales, std::span<const double> energies, double spread) {
  for (std::size_t first = 0; first < scales.size(); first += kRotation) {
    const std::size_t end = std::min(scales.size(), first + kRotation);
    double sum = 0;
    for (std::size_t i = first; i < end; ++i) {
      if (scales[i] > 0) sum += energies[i] / scales[i] / scales[i];
    }
    for (std::size_t i = first; i < end; ++i) scales[i] *= std::sqrt(sum / kRotation) / spread;
  }
}

double fourthRoot(double value) { return std::sqrt(std::sqrt(value)); }

}  // namespace

void ColumnEnergies::add(const Weights& rows) {
  // The parts do not depend on the threads, so neither do the sums.
  constexpr std::int64_t kPartRows = 32;
  const std::int64_t columns = std::ssize(sums_);
  const std::int64_t count = rows.count / columns;
  std::vector<ColumnEnergies> parts(ceilDiv(count, kPartRows), ColumnEnergies(columns));
  tbb::parallel_for(std::int64_t{0}, count, kPartRows, [&](std::int64_t first) {
    std::vector<float> row(columns);
    for (std::int64_t i = first; i < std::min(count, first + kPartRows); ++i) {
      widen(rows.slice(i * columns, columns), row.data());
      parts[first / kPartRows].addRow(row);
    }
  });
  for (const ColumnEnergies& part : parts) {
    std::ranges::transform(sums_, part.sums_, sums_.begin(), std::plus());
    shares_ += part.shares_;
  }
}

void ColumnEnergies::addRow(std::span<const float> row) {
  double energy = 0;
  for (const double weight : row) energy += weight * weight;
  if (energy == 0) return;
  const double share = 1 / std::sqrt(energy);
  shares_ += share;
  for (std::size_t j = 0; j < row.size(); ++j) sums_[j] += share * row[j] * row[j];
}

std::vector<float> ColumnEnergies::inputScales(std::span<const float> importance,
                                               Rounding rounding) const {
  std::vector<double> energies(sums_.size());
  std::vector<double> scales(sums_.size());
  for (std::size_t j = 0; j < sums_.size() && shares_ > 0; ++j) {
    energies[j] = sums_[j] / shares_;
    scales[j] = fourthRoot(energies[j] / (importance.empty() ? 1 : importance[j]));
    // Half-way to s = σ, which would be best if feedback left the same cost to every column.
    if (rounding == Rounding::WithFeedback)
      scales[j] = std::sqrt(scales[j] * std::sqrt(energies[j]));
  }
  equalize(scales, energies, 1);

  // They carry the tensor's size, but leave to the outputs' scales what binary16 holds badly.
  const double largest = std::ranges::max(scales);
  const double factor = largest > 0 ? std::clamp(largest, 0x1p-6, 0x1p12) / largest : 0;
  std::vector<float> stored(roundUp(std::ssize(scales), kRotation));
  for (std::size_t j = 0; j < scales.size(); ++j) {
    stored[j] = signOf(j) * storedHalf(factor * scales[j]).value;
  }
  return stored;
}

OutputScales outputScalesOf(std::span<const float> weights, Chunk chunk,
                            std::span<const float> inputScales, float spread) {
  const std::int64_t rows = chunk.matrix.rows;
  const std::int64_t columns = chunk.matrix.columns;
  std::vector<double> reciprocals(columns);
  for (std::int64_t j = 0; j < columns; ++j) {
    if (inputScales[j] != 0) reciprocals[j] = 1.0 / inputScales[j];
  }
  std::vector<double> energies(rows);
  std::vector<double> scales(rows);
  tbb::parallel_for(std::int64_t{0}, rows, [&](std::int64_t i) {
    double sum = 0;
    for (std::int64_t j = 0; j < columns; ++j) {
      const double scaled = weights[i * columns + j] * reciprocals[j];
      sum += scaled * scaled;
    }
    energies[i] = sum / static_cast<double>(inputScales.size());
    scales[i] = fourthRoot(energies[i]);
  });
  equalize(scales, energies, spread);

  OutputScales outputs{std::vector<float>(roundUp(rows, kRotation))};
  for (std::int64_t i = 0; i < rows; ++i) {
    StoredScale stored = storedHalf(scales[i]);
    // Even eight bits leave more error than such a row holds.
    if (stored.status == ScaleStatus::TooSmall && std::sqrt(energies[i]) < stored.value / 256)
      stored.value = 0;
    outputs.values[i] = signOf(kFirstOutputSign + chunk.firstWeight / columns + i) * stored.value;
    outputs.statuses.push_back(stored.status);
  }
  return outputs;
}

float spreadOf(int bits, Rounding rounding) {
  // Few bits cannot follow the tails anyway, and many are held back by the codebook's thin ones.
  constexpr float kSpreads[kMostBits] = {1.11F, 0.99F, 0.95F, 0.915F, 0.87F, 0.82F, 0.78F, 0.735F};
  const float fedBack = rounding == Rounding::WithFeedback ? std::ldexp(0.7F, -2 * bits) : 0;
  return kSpreads[bits - 1] / std::sqrt(1 + fedBack);
}

}  // namespace quantscope::trellis
