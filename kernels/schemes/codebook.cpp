#include "kernels/schemes/codebook.h"

#include <array>
#include <vector>

namespace quantscope {
namespace {

std::vector<float> mirrored(const std::vector<float>& upperHalf) {
  std::vector<float> levels;
  for (auto level = upperHalf.rbegin(); level != upperHalf.rend(); ++level) {
    levels.push_back(-*level);
  }
  levels.insert(levels.end(), upperHalf.begin(), upperHalf.end());
  return levels;
}

/// The normal distribution's quantiles at (i + 0.5) / 2^bits, divided by the largest in f32.
std::span<const float> normalQuantiles(int bits) {
  static const std::array<std::vector<float>, 4> tables = {
      mirrored({0.276993573F, 1}), mirrored({0.102541275F, 0.318603665F, 0.578276932F, 1}),
      mirrored({0.0420953855F, 0.127340987F, 0.215946302F, 0.310904741F, 0.416818887F, 0.542209148F,
                0.707568824F, 1}),
      mirrored({0.0181886554F, 0.0546781458F, 0.0915090814F, 0.128925994F, 0.167200953F,
                0.206649229F, 0.247651234F, 0.290684968F, 0.336377233F, 0.385589212F, 0.43957144F,
                0.500268459F, 0.570998311F, 0.658254206F, 0.778104544F, 1})};
  return tables.at(bits - 2);
}

}  // namespace

std::span<const float> levelsOf(const Scheme& scheme) {
  if (scheme.type->format.coding != Coding::Codebook) return {};
  return normalQuantiles(scheme.type->bits);
}

}  // namespace quantscope
