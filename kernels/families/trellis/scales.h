#pragma once

#include "kernels/families/trellis/rotation.h"
#include "kernels/floats.h"

// The rotation spreads a square's error evenly. Scaling its inputs by s first makes the loss
// mean(h·s²) · mean(σ²/s²), for columns of variance σ² and importance h, which is least for
// s² = σ/√h. The same holds for rows. As tiles have no scale of their own, the scales must also
// bring every square to the variance that the codebook suits.

namespace quantscope::trellis {

/// Error feedback repairs much of what importance warns of, and it widens the targets.
enum class Rounding { Plain, WithFeedback };

/// The mean square of each column, with rows counted as their scales will make them.
class ColumnEnergies {
 public:
  explicit ColumnEnergies(std::int64_t columns) : sums_(columns) {}

  /// They lie in host memory.
  void add(const Weights& rows);

  /// `importance` is by column, or empty.
  std::vector<float> inputScales(std::span<const float> importance, Rounding rounding) const;

 private:
  void addRow(std::span<const float> row);

  std::vector<double> sums_;
  double shares_ = 0;
};

struct OutputScales {
  std::vector<float> values;
  std::vector<ScaleStatus> statuses;
};

/// They bring each 128 rows to a root mean square of `spread` once they are rotated.
OutputScales outputScalesOf(std::span<const float> weights, Chunk chunk,
                            std::span<const float> inputScales, float spread);

/// The root mean square at which normal weights get the least error.
float spreadOf(int bits, Rounding rounding);

}  // namespace quantscope::trellis
