#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quantscope {

/// Counts floats by their sign, exponent and first four mantissa bits: 16 bins to an octave over
/// the whole range. So it needs no range beforehand, merges exactly, and is the same on every back
/// end.
class Histogram {
 public:
  static constexpr int kKeyShift = 19;
  static constexpr int kKeyCount = 1 << (32 - kKeyShift);

  /// One word, as a model of many tensors has millions of them.
  struct Bin {
    std::uint32_t key : 32 - kKeyShift = 0;  ///< The float's bits, shifted right by kKeyShift.
    std::int64_t count : 32 + kKeyShift = 0;

    /// The bin's edges, lower() < upper(). The bin of zero reaches to 2^-130 on both sides.
    double lower() const;
    double upper() const;
    bool operator==(const Bin&) const = default;
  };

  Histogram() = default;

  /// Takes bins in any order; a key may repeat.
  explicit Histogram(std::vector<Bin> bins);

  /// Takes, unchecked, what `bins` is to give. Negative zero's key is not among them.
  static Histogram ofOrdered(std::vector<Bin> bins);

  /// The bins that are not empty, from the most negative to the most positive.
  const std::vector<Bin>& bins() const { return bins_; }
  std::int64_t total() const;
  std::int64_t zeros() const;

  /// The value below which `fraction` of the counted values lie, interpolated within its bin.
  double quantile(double fraction) const;

  /// The histogram of the absolute values.
  Histogram magnitudes() const;

  /// Counts between neighbouring ascending `edges`, taking each bin as evenly filled.
  std::vector<double> resample(std::span<const double> edges) const;

  void merge(const Histogram& other);
  bool operator==(const Histogram&) const = default;

 private:
  std::vector<Bin> bins_;
};

}  // namespace quantscope
