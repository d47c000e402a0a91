#include "kernels/schemes/codebook.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace quantscope {
namespace {

std::vector<float> mirrored(const std::vector<float>& upperHalf) {
  std::vector<float> levels(upperHalf.rbegin(), upperHalf.rend());
  for (float& level : levels) level = -level;
  levels.insert(levels.end(), upperHalf.begin(), upperHalf.end());
  return levels;
}

/// Φ⁻¹((i + 0.5) / 2^bits), divided by the largest in f32, as in bitsandbytes' pull request 1858.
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

// Φ⁻¹ at even steps from one half to 0.9677083, with one step more above zero than below, divided
// by the largest: NormalFloat of QLoRA (Dettmers et al., 2023).
constexpr float kNormalFloat3[] = {-1,           -0.478629202F, -0.217141792F, 0,
                                   0.160930201F, 0.337915242F,  0.562617004F,  1};
constexpr float kNormalFloat4[] = {-1,
                                   -0.696192801F,
                                   -0.525073051F,
                                   -0.394917488F,
                                   -0.284441382F,
                                   -0.18477343F,
                                   -0.0910500363F,
                                   0,
                                   0.0795802996F,
                                   0.160930201F,
                                   0.246112302F,
                                   0.337915242F,
                                   0.440709829F,
                                   0.562617004F,
                                   0.722956836F,
                                   1};

constexpr float kFp4[] = {0,     1 / 192.0F,  2 / 3.0F,  1,  1 / 3.0F,  0.5F,  1 / 6.0F,  0.25F,
                          -0.0F, -1 / 192.0F, -2 / 3.0F, -1, -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F};
constexpr float kE2M1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, 0, -0.5F, -1, -1.5F, -2, -3, -4, -6};
constexpr float kNonLinear[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
constexpr float kBinary[] = {-1, 1};
constexpr float kTernaryAndTwo[] = {-1, 0, 1, 2};

/// bitsandbytes' `create_dynamic_map`: in each of seven decades, the middles of 1, 2, ... 64 equal
/// steps from 0.1 to 1. The roundings are those of PyTorch's linspace, which counts from either
/// end.
std::vector<float> makeNestedScaleMap() {
  constexpr float kDecades[] = {1e-6F, 1e-5F, 1e-4F, 1e-3F, 1e-2F, 1e-1F, 1};
  std::vector<float> map = {0, 1};
  int steps = 1;
  for (const float decade : kDecades) {
    const float width = (1 - 0.1F) / static_cast<float>(steps);
    const auto edge = [&](int i) {
      return i < (steps + 1) / 2 ? std::fma(width, static_cast<float>(i), 0.1F)
                                 : std::fma(width, static_cast<float>(i - steps), 1.0F);
    };
    for (int i = 0; i < steps; ++i) {
      map.push_back((edge(i) + edge(i + 1)) / 2 * decade);
      map.push_back(-map.back());
    }
    steps *= 2;
  }
  std::sort(map.begin(), map.end());
  return map;
}

}  // namespace

std::span<const float> levelsOf(const SchemeType& type) {
  switch (type.format.levels) {
    case Levels::NormalQuantiles:
      return normalQuantiles(type.bits);
    case Levels::NormalFloat:
      return type.bits == 3 ? std::span<const float>(kNormalFloat3) : kNormalFloat4;
    case Levels::Fp4:
      return kFp4;
    case Levels::E2M1:
      return kE2M1;
    case Levels::NonLinear:
      return kNonLinear;
    case Levels::Binary:
      return kBinary;
    case Levels::Ternary:
      return std::span(kTernaryAndTwo).first(3);
    case Levels::TernaryAndTwo:
      return kTernaryAndTwo;
    case Levels::None:
      break;
  }
  return {};
}

std::span<const float> levelsOf(const Scheme& scheme) {
  if (scheme.has(Flag::Fit)) return {};
  return scheme.codebook.empty() ? levelsOf(*scheme.type) : scheme.codebook;
}

std::span<const float> nestedScaleMap() {
  static const std::vector<float> map = makeNestedScaleMap();
  return map;
}

}  // namespace quantscope
