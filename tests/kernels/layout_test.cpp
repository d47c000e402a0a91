#include <algorithm>

#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

Layout layoutOf(const Scheme& scheme, const std::vector<std::int64_t>& shape) {
  return {scheme, matrixOf(scheme, shape, true)};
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
    const Layout layout = layoutOf(scheme, {2, 75});
    for (std::int64_t weight = 0; weight < layout.matrix().size(); weight += 7) {
      for (const BitRun& run : layout.bitsOf(weight)) {
        const BitOwner owner = layout.ownerOf(run.plane, run.firstBit + run.width - 1);
        ASSERT_EQ(owner.field, run.field);
        ASSERT_EQ(owner.shift, run.shift + run.width - 1);
        ASSERT_TRUE(owner.weights.contains(weight));
      }
    }
  }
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
