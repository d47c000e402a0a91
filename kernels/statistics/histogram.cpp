#include "kernels/statistics/histogram.h"

#include <algorithm>
#include <cmath>

#include "kernels/statistics/summing.h"

namespace quantscope {
namespace {

constexpr std::uint32_t kNegative = Histogram::kKeyCount / 2;

double magnitudeAt(std::uint32_t key) {
  const int exponent = static_cast<int>(key / 16);
  return exponent == 0 ? std::ldexp(key, -130) : std::ldexp(16 + key % 16, exponent - 131);
}

int orderOf(std::uint32_t key) {
  return key < kNegative ? static_cast<int>(key) : -static_cast<int>(key - kNegative);
}

bool before(const Histogram::Bin& a, const Histogram::Bin& b) {
  return orderOf(a.key) < orderOf(b.key);
}

/// Joins neighbours of one key, and drops empty bins.
void compact(std::vector<Histogram::Bin>& bins) {
  std::size_t kept = 0;
  for (const Histogram::Bin bin : bins) {
    if (bin.count == 0) continue;
    if (kept > 0 && bins[kept - 1].key == bin.key) {
      bins[kept - 1].count += bin.count;
    } else {
      bins[kept++] = bin;
    }
  }
  bins.resize(kept);
}

}  // namespace

double Histogram::Bin::lower() const {
  return key == 0 || key >= kNegative ? -magnitudeAt(key % kNegative + 1) : magnitudeAt(key);
}

double Histogram::Bin::upper() const {
  return key >= kNegative ? -magnitudeAt(key - kNegative) : magnitudeAt(key + 1);
}

Histogram::Histogram(std::vector<Bin> bins) : bins_(std::move(bins)) {
  for (Bin& bin : bins_) {
    if (bin.key == kNegative) bin.key = 0;
  }
  if (!std::is_sorted(bins_.begin(), bins_.end(), before)) {
    std::sort(bins_.begin(), bins_.end(), before);
  }
  compact(bins_);
}

Histogram Histogram::ofOrdered(std::vector<Bin> bins) {
  Histogram histogram;
  histogram.bins_ = std::move(bins);
  return histogram;
}

std::int64_t Histogram::total() const {
  std::int64_t sum = 0;
  for (const Bin& bin : bins_) sum += bin.count;
  return sum;
}

std::int64_t Histogram::zeros() const {
  const auto found = std::lower_bound(bins_.begin(), bins_.end(), Bin{}, before);
  return found != bins_.end() && found->key == 0 ? found->count : 0;
}

double Histogram::quantile(double fraction) const {
  double remaining = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(total());
  for (const Bin& bin : bins_) {
    const auto count = static_cast<double>(bin.count);
    if (remaining <= count || &bin == &bins_.back()) {
      return bin.key == 0 ? 0 : std::lerp(bin.lower(), bin.upper(), remaining / count);
    }
    remaining -= count;
  }
  return 0;
}

Histogram Histogram::magnitudes() const {
  std::vector<Bin> folded = bins_;
  const auto positive = std::lower_bound(folded.begin(), folded.end(), Bin{}, before);
  for (Bin& bin : folded) bin.key %= kNegative;
  std::reverse(folded.begin(), positive);
  std::inplace_merge(folded.begin(), positive, folded.end(), before);
  return Histogram(std::move(folded));
}

std::vector<double> Histogram::resample(std::span<const double> edges) const {
  if (edges.size() < 2) return {};
  std::vector<double> counts(edges.size() - 1);
  for (const Bin& bin : bins_) {
    const double lower = bin.lower();
    const double upper = bin.upper();
    const auto above = std::upper_bound(edges.begin(), edges.end(), lower) - edges.begin();
    for (auto i = static_cast<std::size_t>(std::max<std::ptrdiff_t>(above - 1, 0));
         i < counts.size() && edges[i] < upper; ++i) {
      const double overlap = std::min(upper, edges[i + 1]) - std::max(lower, edges[i]);
      counts[i] += static_cast<double>(bin.count) * overlap / (upper - lower);
    }
  }
  return counts;
}

void Histogram::merge(const Histogram& other) {
  if (bins_.empty()) {
    bins_ = other.bins_;
    return;
  }
  // Most of the other's bins are here already.
  std::vector<Bin> missing;
  auto own = bins_.begin();
  const auto ownEnd = bins_.end();
  const auto end = other.bins_.end();
  for (auto bin = other.bins_.begin(); bin != end;) {
    // Away from the tails and from zero, both have every bin.
    for (auto left = std::min(ownEnd - own, end - bin); left > 0 && own->key == bin->key; --left) {
      own++->count += bin++->count;
    }
    if (bin == end) break;
    while (own != ownEnd && before(*own, *bin)) ++own;
    if (own == ownEnd || own->key != bin->key) missing.push_back(*bin++);
  }
  if (missing.empty()) return;
  const auto added = bins_.insert(bins_.end(), missing.begin(), missing.end());
  std::inplace_merge(bins_.begin(), added, bins_.end(), before);
}

Histogram HistogramSum::histogram() const {
  std::vector<Histogram::Bin> bins;
  for (std::uint32_t key = Histogram::kKeyCount - 1; key > kNegative; --key) {
    if (counts_[key] != 0) bins.push_back({key, counts_[key]});
  }
  for (std::uint32_t key = 0; key < kNegative; ++key) {
    if (counts_[key] != 0) bins.push_back({key, counts_[key]});
  }
  return Histogram::ofOrdered(std::move(bins));
}

}  // namespace quantscope
