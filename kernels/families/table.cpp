#include <string>
#include <vector>

#include "kernels/families/casts/casts.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/plain_records/plain_records.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"
#include "kernels/families/scaled_blocks/w8a8.h"
#include "kernels/families/super_blocks/super_blocks.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {
namespace {

using enum ScaleType;

constexpr BlockRule anyMultipleOf8(int preferred) { return {preferred, 8, 4096, 8}; }
constexpr BlockRule exactly(int size) { return {size, size, size, size}; }

SchemeType integer(int bits) {
  return {.name = "int" + std::to_string(bits),
          .family = "Integer",
          .summary = "Evenly spaced levels, in blocks along each row",
          .bits = bits,
          .block = anyMultipleOf8(32),
          .groupings = {Grouping::Block, Grouping::Row, Grouping::Tensor},
          .scales = {F16, BF16, F32},
          .flags = {Flag::Asymmetric, Flag::Search},
          .functions = &kScaledBlocks,
          .format = {.rule = ScaleRule::SignedPeak}};
}

SchemeType zeroPointed(int bits) {
  return {.name = "uint" + std::to_string(bits),
          .family = "Zero point",
          .summary = "Evenly spaced levels around a whole zero point, as in GPTQ and AWQ",
          .bits = bits,
          .block = anyMultipleOf8(128),
          .groupings = {Grouping::Block, Grouping::Row},
          .scales = {F16, BF16, F32},
          .flags = {Flag::Search},
          .functions = &kZeroPoints,
          .format = {.rule = ScaleRule::Span}};
}

/// The weights of `type` with a scale for each row, in a layer whose inputs are quantized too.
SchemeType w8a8(SchemeType type, std::string name, std::string_view summary) {
  type.name = std::move(name);
  type.family = kW8A8Heading;
  type.summary = summary;
  type.groupings = {Grouping::Row};
  type.flags = {Flag::Search};
  return type;
}

SchemeType kbit(int bits) {
  return {.name = "kbit" + std::to_string(bits),
          .family = "k-bit",
          .summary = "Levels at the quantiles of the normal distribution, stored as bit planes",
          .bits = bits,
          .rowRule = RowRule::Flat,
          .block = {.preferred = 32, .smallest = 32, .largest = 1 << 20, .step = 32},
          .groupings = {Grouping::Block},
          .scales = {E4M4, F16, F32},
          .flags = {Flag::Search, Flag::Fit, Flag::Tiled},
          .functions = &kScaledBlocks,
          .format = {.coding = Coding::Codebook,
                     .packing = Packing::BitPlanes,
                     .levels = Levels::NormalQuantiles,
                     .unroundedScale = true,
                     .divides = true},
          .takesCodebook = true};
}

SchemeType uniquant(int bits) {
  return {.name = "uniquant" + std::to_string(bits),
          .family = "Uni-Quant",
          .summary = "Symmetric integers behind a big-endian f32 scale, along the stored last axis",
          .bits = bits,
          .rowRule = RowRule::LastAxis,
          .block = {.preferred = 32, .smallest = 2, .largest = 1 << 20, .step = 2},
          .groupings = {Grouping::Block},
          .scales = {F32},
          .flags = {Flag::Search},
          .functions = &kScaledBlocks,
          .format = {.packing = bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream,
                     .interleaved = true,
                     .divides = true,
                     .bigEndianScale = true},
          .oddZeroIsBlank = bits == 4};
}

SchemeType bitsandbytes(std::string name, int bits, Levels levels, std::string_view summary) {
  return {
      .name = std::move(name),
      .family = "bitsandbytes",
      .summary = summary,
      .bits = bits,
      .rowRule = RowRule::Flat,
      .block = {.preferred = 64, .smallest = 32, .largest = 4096, .step = 32, .powersOfTwo = true},
      .groupings = {Grouping::Block},
      .scales = {F32, F16},
      .flags = {Flag::Nested, Flag::Search},
      .functions = &kScaledBlocks,
      .format = {.coding = Coding::Codebook,
                 .packing = bits == 4 ? Packing::HighNibbleFirst : Packing::BitStream,
                 .levels = levels,
                 .zeroBlockGetsCodeZero = bits == 4 && levels == Levels::NormalFloat}};
}

SchemeType fp8(std::string name, int mantissaBits, std::string_view summary) {
  return {.name = std::move(name),
          .family = "Small float",
          .summary = summary,
          .bits = 8,
          .block = anyMultipleOf8(64),
          .groupings = {Grouping::Tensor, Grouping::Row, Grouping::Block, Grouping::Tile},
          .scales = {F32, F16, BF16},
          .flags = {Flag::Search},
          .functions = &kScaledBlocks,
          .format = {.coding = Coding::SmallFloat, .mantissaBits = mantissaBits}};
}

SchemeType fp6(std::string name, int mantissaBits, std::string_view summary) {
  SchemeType type = fp8(std::move(name), mantissaBits, summary);
  type.bits = 6;
  type.groupings = {Grouping::Block, Grouping::Row, Grouping::Tensor};
  type.scales = {F16, BF16, F32};
  return type;
}

/// A type whose block is fixed, and must divide each row.
SchemeType fixed(std::string name, int bits, int block, ScaleType scale, Format format,
                 std::string_view fallback, std::string_view summary) {
  return {.name = std::move(name),
          .family = "ggml",
          .summary = summary,
          .bits = bits,
          .rowRule = RowRule::LastAxis,
          .block = exactly(block),
          .groupings = {Grouping::Block},
          .scales = {scale},
          .flags = {Flag::Search},
          .functions = &kScaledBlocks,
          .format = format,
          .fallback = fallback};
}

SchemeType asSmallFloat(SchemeType type) {
  type.family = "Small float";
  return type;
}

SchemeType searching(SchemeType type) {
  type.alwaysSearches = true;
  return type;
}

SchemeType ggmlBlock(std::string name, int bits, ScaleRule rule, std::string_view summary) {
  const bool bytes = bits == 8;
  return fixed(std::move(name), bits, 32, F16,
               {.rule = rule,
                .packing = bytes ? Packing::BitStream : Packing::SplitNibbles,
                .ties = bytes ? Ties::AwayFromZero : Ties::Up,
                .interleaved = true,
                .unroundedScale = true,
                .followsGgml = true,
                .twosComplement = bytes},
               "f16", summary);
}

SchemeType superBlock(std::string name, int bits, Format format, SuperBlock kind,
                      std::string_view fallback, std::string_view summary) {
  format.packing = Packing::Runs;
  SchemeType type = searching(fixed(std::move(name), bits, 256, F16, format, fallback, summary));
  type.functions = &kSuperBlocks;
  type.kind = static_cast<int>(kind);
  return type;
}

SchemeType plainRecordType(std::string name, int bits, int block, Levels levels, Packing packing,
                           std::string_view fallback, std::string_view summary) {
  // The peak lands on 1 or −1, so weights that take three values already come out exactly.
  const bool lopsided = levels == Levels::TernaryAndTwo;
  const Format format{.coding = Coding::Codebook,
                      .rule = lopsided ? ScaleRule::SignedPeak : ScaleRule::Magnitude,
                      .packing = packing,
                      .levels = levels,
                      .interleaved = true};
  SchemeType type = searching(fixed(std::move(name), bits, block, F16, format, fallback, summary));
  type.family = "ggml ternary";
  if (levels == Levels::Binary) type.flags = {};  // Its best scale is a mean, and found at once.
  type.functions = &kPlainRecords;
  return type;
}

SchemeType nvfp4Record() {
  SchemeType type =
      plainRecordType("nvfp4_gguf", 4, 64, Levels::E2M1, Packing::ShortNibbles, "iq4_nl",
                      "NVFP4 in ggml's record of 64, with no need of a tensor scale");
  type.scales = {E4M3};
  type.flags = {Flag::Scaled};
  return type;
}

SchemeType lattice(std::string name, int bits, LatticeKind kind, std::string_view summary) {
  SchemeType type = searching(fixed(std::move(name), bits, 256, F16, {}, "iq4_nl", summary));
  type.flags = {};
  type.family = "ggml lattice";
  type.functions = &kLattices;
  type.kind = static_cast<int>(kind);
  return type;
}

SchemeType trellisCoded(int bits) {
  constexpr std::string_view kFallbacks[] = {"int2", "int2", "int3", "int4",
                                             "int5", "int6", "int7", "int8"};
  return {.name = "trellis" + std::to_string(bits),
          .family = "Trellis",
          .summary = "ExLlamaV3's trellis code after a Hadamard rotation; slow without a GPU",
          .bits = bits,
          .block = exactly(trellis::kSide),
          .groupings = {Grouping::Block},
          .scales = {F16},
          .functions = &kTrellises,
          .alwaysSearches = true,
          .fallback = kFallbacks[bits - 1]};
}

SchemeType mxfp4() {
  SchemeType type = fixed("mxfp4", 4, 32, E8M0,
                          {.coding = Coding::Codebook,
                           .rule = ScaleRule::Exponent,
                           .packing = Packing::SplitNibbles,
                           .levels = Levels::E2M1,
                           .interleaved = true},
                          "f16", "Microscaling: E2M1 floats times a power of two for each 32");
  type.flags.push_back(Flag::Planar);
  return type;
}

SchemeType mixed(SchemeType type, std::string name, ScaleType scale,
                 std::vector<std::string_view> candidates) {
  type.name = std::move(name);
  type.family = "Mixed";
  type.summary = "Integers or floats, whichever has less error in each tensor";
  type.block = exactly(64);
  type.groupings = {Grouping::Block};
  type.scales = {scale};
  type.flags = {Flag::Search};
  type.fallback = candidates.front();
  type.candidates = std::move(candidates);
  return type;
}

SchemeType cast(std::string name, ScaleType target, std::string_view summary) {
  return {.name = std::move(name),
          .family = "Cast",
          .summary = summary,
          .bits = 8 * bytesOf(target),
          .groupings = {Grouping::Tensor},
          .scales = {ScaleType::None},
          .functions = &kCasts,
          .format = {.coding = Coding::Cast, .castTo = target}};
}

std::vector<SchemeType> makeTable() {
  using enum ScaleRule;
  using enum SuperBlock;
  constexpr Format kPeak{.rule = SignedPeak};
  constexpr Format kSpan{.rule = Span};
  constexpr Format kNonLinear{.coding = Coding::Codebook,
                              .rule = SignedPeak,
                              .packing = Packing::SplitNibbles,
                              .levels = Levels::NonLinear,
                              .interleaved = true};
  constexpr Format kE3M2{.coding = Coding::SmallFloat, .mantissaBits = 2};
  constexpr Format kNvfp4{
      .coding = Coding::SmallFloat, .rule = TwoLevel, .mantissaBits = 1, .divides = true};

  return {
      integer(2),
      integer(3),
      integer(4),
      integer(5),
      integer(6),
      integer(7),
      integer(8),
      kbit(2),
      kbit(3),
      kbit(4),
      kbit(5),
      superBlock("q2_k", 2, kSpan, Q2K, "q4_0", "Groups of 16 with 4-bit scales and offsets"),
      superBlock("q3_k", 3, kPeak, Q3K, "q4_0", "Groups of 16 with 6-bit scales"),
      superBlock("q4_k", 4, kSpan, Q4K, "q5_0", "Groups of 32 with 6-bit scales and offsets"),
      ggmlBlock("q4_0", 4, SignedPeak, "Blocks of 32 with a scale"),
      ggmlBlock("q4_1", 4, Span, "Blocks of 32 with a scale and an offset"),
      searching(fixed("iq4_nl", 4, 32, F16, kNonLinear, "f16",
                      "Unevenly spaced levels, in blocks of 32")),
      superBlock("iq4_xs", 4, kNonLinear, Iq4Xs, "iq4_nl",
                 "Unevenly spaced levels with 6-bit scales"),
      superBlock("q5_k", 5, kSpan, Q5K, "q5_1", "Groups of 32 with 6-bit scales and offsets"),
      ggmlBlock("q5_0", 5, SignedPeak, "Blocks of 32 with a scale"),
      ggmlBlock("q5_1", 5, Span, "Blocks of 32 with a scale and an offset"),
      superBlock("q6_k", 6, kPeak, Q6K, "q8_0", "Groups of 16 with 8-bit scales"),
      ggmlBlock("q8_0", 8, Magnitude, "Blocks of 32 with a scale"),
      lattice("iq1_s", 1, LatticeKind::Iq1S, "Rows of a ternary grid, with a scale for each 32"),
      lattice("iq1_m", 1, LatticeKind::Iq1M, "Rows of a ternary grid, with a scale for each 16"),
      lattice("iq2_xxs", 2, LatticeKind::Iq2Xxs, "Eight weights share one of 256 grid rows"),
      lattice("iq2_xs", 2, LatticeKind::Iq2Xs, "Eight weights share one of 512 grid rows"),
      lattice("iq2_s", 2, LatticeKind::Iq2S, "Eight weights share one of 1024 grid rows"),
      lattice("iq3_xxs", 3, LatticeKind::Iq3Xxs, "Four weights share one of 256 grid rows"),
      lattice("iq3_s", 3, LatticeKind::Iq3S, "Four weights share one of 512 grid rows"),
      plainRecordType("q1_0", 1, 128, Levels::Binary, Packing::SingleBits, "q4_0",
                      "A sign for each weight, in blocks of 128"),
      plainRecordType("tq1_0", 2, 256, Levels::Ternary, Packing::Digits, "q4_0",
                      "Ternary: −1, 0 and 1, five to a byte"),
      plainRecordType("tq2_0", 2, 256, Levels::TernaryAndTwo, Packing::SplitPairs, "q4_0",
                      "Ternary in two bits, whose fourth code stands for 2"),
      bitsandbytes("nf3", 3, Levels::NormalFloat,
                   "NormalFloat: normal quantiles and an exact zero"),
      bitsandbytes("nf4", 4, Levels::NormalFloat,
                   "NormalFloat: normal quantiles and an exact zero"),
      bitsandbytes("fp4", 4, Levels::Fp4, "The four-bit float of bitsandbytes"),
      asSmallFloat(mxfp4()),
      asSmallFloat(fixed("nvfp4", 4, 16, E4M3, kNvfp4, "f16",
                         "E2M1 floats with an FP8 scale for each 16, and a tensor scale")),
      asSmallFloat(nvfp4Record()),
      fp6("fp6_e3m2", 2, "Six-bit floats with more range"),
      fp6("fp6_e2m3", 3, "Six-bit floats with more precision"),
      asSmallFloat(
          superBlock("fp6_k", 6, kE3M2, Q6K, "fp6_e3m2", "E3M2 floats in the records of q6_k")),
      fp8("fp8_e4m3", 3, "Eight-bit floats with more precision"),
      fp8("fp8_e5m2", 2, "Eight-bit floats with more range"),
      trellisCoded(1),
      trellisCoded(2),
      trellisCoded(3),
      trellisCoded(4),
      trellisCoded(5),
      trellisCoded(6),
      trellisCoded(7),
      trellisCoded(8),
      zeroPointed(2),
      zeroPointed(3),
      zeroPointed(4),
      zeroPointed(8),
      w8a8(integer(8), "w8a8_int8", "int8:row, and the layer's inputs in int8 for each token"),
      w8a8(fp8("", 3, ""), "w8a8_fp8",
           "fp8_e4m3:row, and the layer's inputs in FP8 for each token"),
      uniquant(4),
      uniquant(8),
      mixed(integer(4), "mixed_fp4", F16, {"int4:b64", "fp4:scale=f16"}),
      mixed(integer(8), "mixed_fp8", F32, {"int8:b64:scale=f32", "fp8_e4m3:b64"}),
      cast("f16", F16, "IEEE half precision"),
      cast("bf16", BF16, "The range of f32 with 8 bits of precision"),
      cast("f32", F32, "IEEE single precision"),
  };
}

// ipex-llm's names, with its block sizes and scale types.
constexpr SchemeAlias kAliases[] = {
    {"sym_int4", "int4:b64"},
    {"asym_int4", "int4:b64:asym"},
    {"sym_int5", "int5:b64"},
    {"asym_int5", "int5:b64:asym"},
    {"sym_int8", "int8:b64:scale=f32"},
    {"woq_int4", "int4:b64"},
    {"sym_int4_rtn", "int4:row"},
    {"asym_int4_rtn", "int4:row:asym"},
    {"sym_int8_rtn", "int8:row"},
    {"fp6", "fp6_e3m2"},
    {"torch_fp8", "fp8_e5m2"},
    {"torch_fp8_e5m2", "fp8_e5m2"},
    {"torch_fp8_e4m3", "fp8_e4m3"},
    {"gguf_iq1_s", "iq1_s"},
    {"gguf_iq1_m", "iq1_m"},
    {"gguf_iq2_xxs", "iq2_xxs"},
    {"gguf_iq2_xs", "iq2_xs"},
};

}  // namespace

std::span<const SchemeType> schemeTable() {
  static const std::vector<SchemeType> table = makeTable();
  return table;
}

std::span<const SchemeAlias> schemeAliases() { return kAliases; }

}  // namespace quantscope
