#include "engine/readers/gguf/gguf_types.h"

#include <algorithm>
#include <array>

#include "engine/text.h"

namespace quantscope {
namespace {

constexpr auto kTypes = std::to_array<GgufType>({
    {0, "float32", 1, 4, false, 0},
    {1, "float16", 1, 2, false, 1},
    {30, "bfloat16", 1, 2, false, 32},
    {28, "float64", 1, 8},
    {24, "int8", 1, 1},
    {25, "int16", 1, 2},
    {26, "int32", 1, 4},
    {27, "int64", 1, 8},

    {2, "Q4_0", 32, 18, true, 2},
    {3, "Q4_1", 32, 20, true, 3},
    {6, "Q5_0", 32, 22, true, 8},
    {7, "Q5_1", 32, 24, true, 9},
    {8, "Q8_0", 32, 34, true, 7},
    {10, "Q2_K", 256, 84, true, 10},
    {11, "Q3_K", 256, 110, true, 11},
    {12, "Q4_K", 256, 144, true, 14},
    {13, "Q5_K", 256, 176, true, 16},
    {14, "Q6_K", 256, 210, true, 18},
    {19, "IQ1_S", 256, 50, true, 24},
    {29, "IQ1_M", 256, 56, true, 31},
    {16, "IQ2_XXS", 256, 66, true, 19},
    {17, "IQ2_XS", 256, 74, true, 20},
    {22, "IQ2_S", 256, 82, true, 29},  // The preset IQ2_M; that named IQ2_S is mostly IQ2_XS.
    {18, "IQ3_XXS", 256, 98, true, 23},
    {21, "IQ3_S", 256, 110, true, 26},
    {20, "IQ4_NL", 32, 18, true, 25},
    {23, "IQ4_XS", 256, 136, true, 30},
    {39, "MXFP4", 32, 17, true, 38},
    {34, "TQ1_0", 256, 54, true, 36},
    {35, "TQ2_0", 256, 66, true, 37},
    {40, "NVFP4", 64, 36, true, 39, "nvfp4_gguf"},
    {41, "Q1_0", 128, 18, true, 40},

    {9, "Q8_1"},  // ggml and its Python package disagree on the size.
    {15, "Q8_K", 256, 292},
    {42, "Q2_0"},
});

}  // namespace

const GgufType* ggufTypeNumbered(std::uint32_t id) {
  const auto* const found = std::ranges::find(kTypes, id, &GgufType::id);
  return found == kTypes.end() ? nullptr : found;
}

std::string GgufType::scheme() const {
  return isScheme ? lowerCased(otherSchemeName.empty() ? name : otherSchemeName) : "";
}

const GgufType* ggufTypeOfScheme(std::string_view name) {
  const auto* const found = std::ranges::find(kTypes, name, &GgufType::scheme);
  return found == kTypes.end() ? nullptr : found;
}

const GgufType* ggufTypeNamed(std::string_view name) {
  const auto* const found = std::ranges::find(
      kTypes, lowerCased(name), [](const GgufType& type) { return lowerCased(type.name); });
  return found == kTypes.end() ? nullptr : found;
}

}  // namespace quantscope
