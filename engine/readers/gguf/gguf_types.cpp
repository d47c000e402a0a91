#include "engine/readers/gguf/gguf_types.h"

#include <algorithm>
#include <array>

namespace quantscope {
namespace {

constexpr auto kTypes = std::to_array<GgufType>({
    {0, "float32", 1, 4},
    {1, "float16", 1, 2},
    {30, "bfloat16", 1, 2},
    {28, "float64", 1, 8},
    {24, "int8", 1, 1},
    {25, "int16", 1, 2},
    {26, "int32", 1, 4},
    {27, "int64", 1, 8},

    {2, "Q4_0", 32, 18, true},
    {3, "Q4_1", 32, 20, true},
    {6, "Q5_0", 32, 22, true},
    {7, "Q5_1", 32, 24, true},
    {8, "Q8_0", 32, 34, true},
    {10, "Q2_K", 256, 84, true},
    {11, "Q3_K", 256, 110, true},
    {12, "Q4_K", 256, 144, true},
    {13, "Q5_K", 256, 176, true},
    {14, "Q6_K", 256, 210, true},
    {20, "IQ4_NL", 32, 18, true},
    {23, "IQ4_XS", 256, 136, true},
    {39, "MXFP4", 32, 17, true},

    {9, "Q8_1"},  // ggml and its Python package disagree on the size.
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {29, "IQ1_M", 256, 56},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
    {42, "Q2_0"},
});

}  // namespace

const GgufType* ggufTypeNumbered(std::uint32_t id) {
  const auto* const found = std::ranges::find(kTypes, id, &GgufType::id);
  return found == kTypes.end() ? nullptr : found;
}

}  // namespace quantscope
