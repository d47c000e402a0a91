#include <algorithm>

#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

Layout layoutOf(const Scheme& scheme, const std::vector<std::int64_t>& shape) {
  const Scheme adapted = adaptToShape(scheme, shape, true).scheme;
  return {adapted, matrixOf(adapted, shape, true)};
}

TEST(Layout, CountsEveryStoredByte) {
  const auto bytes = [](const char* scheme, const std::vector<std::int64_t>& shape) {
    return layoutOf(parseScheme(scheme), shape).totalBytes();
  };
  EXPECT_EQ(bytes("int4", {16, 512}), 8192 * 4.5 / 8);
  EXPECT_EQ(bytes("kbit3", {16, 512}), 8192 * 3.25 / 8);
  EXPECT_EQ(bytes("int3:asym", {5, 75}), 5 * (29 + 3 * 4));
  EXPECT_EQ(bytes("kbit2:b64", {5, 75}), 12 * 8 + 6);
  EXPECT_EQ(bytes("int5:tensor:scale=f32", {5, 75}), 235 + 4);
  EXPECT_EQ(bytes("int8:row", {1 << 20, 1 << 20}), (1LL << 40) + (1 << 21));
  EXPECT_EQ(bytes("int4", {}), 3);
  EXPECT_EQ(bytes("int4:row", {4, 0}), 0);
  EXPECT_EQ(bytes("int4:tensor", {0, 4}), 0);
}

TEST(Layout, TakesAConvolutionsFilterAsItsRow) {
  const auto matrix = [](const std::vector<std::int64_t>& shape, bool channelsFirst) {
    return matrixOf(parseScheme("int4"), shape, channelsFirst);
  };
  EXPECT_EQ(matrix({64, 3, 7, 7}, true), (Matrix{64, 147}));
  EXPECT_EQ(matrix({384, 80, 3}, true), (Matrix{384, 240}));
  EXPECT_EQ(matrix({7, 7, 3, 64}, false), (Matrix{147, 64}));
  EXPECT_EQ(matrix({8, 128, 256}, true), (Matrix{1024, 256}));
}

TEST(Layout, KnowsTheOwnerOfEveryBitOfAWeight) {
  for (const Scheme& scheme : schemeCases()) {
    SCOPED_TRACE(toString(scheme));
    const bool fixed = !scheme.type->fallback.empty() || scheme.has(Flag::Tiled);
    const Layout layout = layoutOf(scheme, {256, fixed ? 512 : 139});
    for (std::int64_t weight = 0; weight < layout.matrix().size(); weight += 331) {
      for (const BitRun& run : layout.bitsOf(weight)) {
        const BitOwner owner = layout.ownerOf(run.plane, run.firstBit + run.width - 1);
        ASSERT_EQ(owner.field, run.field);
        ASSERT_EQ(owner.shift, run.shift + run.width - 1);
        // Of the weights that share a byte of digits, the owner names the first.
        if (scheme.type->format.packing == Packing::Digits && run.field == 0) {
          ASSERT_EQ(layout.bitsOf(owner.weights.begin).front().firstBit, run.firstBit);
          continue;
        }
        const std::int64_t down = (weight - owner.weights.begin) / layout.matrix().columns;
        ASSERT_TRUE(owner.weights.contains(weight - std::min(down, owner.rows - 1) *
                                                        layout.matrix().columns));
      }
    }
  }
}

TEST(Layout, FallsBackWhereAFixedBlockDoesNotDivideTheRow) {
  const auto adapted = [](const char* scheme, std::int64_t rows, std::int64_t columns) {
    const Adapted result = adaptToShape(parseScheme(scheme), std::vector{rows, columns}, true);
    return toString(result.scheme) + ", " + result.reason;
  };
  EXPECT_EQ(adapted("q4_k", 4, 512), "q4_k, ");
  EXPECT_EQ(adapted("q4_k:search", 4, 576),
            "q5_0:search, q4_k's blocks of 256 do not divide rows of 576");
  EXPECT_EQ(adapted("iq4_xs:search", 4, 75),
            "f16, iq4_xs's blocks of 256 do not divide rows of 75");
  EXPECT_EQ(adapted("kbit4:tiled", 100, 64),
            "kbit4, tiles need a multiple of 128 rows and of 32 columns");
  EXPECT_EQ(adapted("int4", 4, 75), "int4, ");
}

TEST(Layout, CallsSpareBitsPadding) {
  const Layout layout = layoutOf(parseScheme("int3"), {2, 3});
  EXPECT_EQ(layout.ownerOf(0, 8).weights, (Range{2, 3}));
  EXPECT_LT(layout.ownerOf(0, 9).field, 0);
  EXPECT_EQ(layout.ownerOf(0, 16).weights, (Range{3, 4}));
}

TEST(Layout, FindsSmallChunksForAnyBytesOfAHugeTensor) {
  for (const Scheme& scheme : schemeCases()) {
    SCOPED_TRACE(toString(scheme));
    const Layout layout = layoutOf(scheme, {1 << 20, 8192});
    for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
      const std::int64_t last = layout.planes()[plane].bytes - 1;
      const std::vector<Chunk> chunks = layout.chunksHolding(plane, {last, last + 9}, 1 << 22);
      ASSERT_EQ(chunks.size(), 1U);
      EXPECT_LE(chunks[0].matrix.size(), 1 << 22);
      const std::vector<Range> pieces = layout.piecesOf(plane, chunks[0]);
      EXPECT_TRUE(std::any_of(pieces.begin(), pieces.end(),
                              [&](const Range& piece) { return piece.contains(last); }));
    }
  }
}

}  // namespace
}  // namespace quantscope::test
