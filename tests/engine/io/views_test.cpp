#include "engine/io/views.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace quantscope::test {
namespace {

char byteAt(std::int64_t offset) {
  return static_cast<char>(static_cast<std::uint64_t>(offset) * 0x9E3779B97F4A7C15 >> 56);
}

/// Storage of any size that takes no memory.
struct Pattern : ByteSource {
  void read(std::int64_t offset, std::span<std::byte> out) const override {
    largestRead = std::max(largestRead, out.size());
    std::byte* const to = out.data();
    const std::int64_t count = std::ssize(out);
    for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<std::byte>(byteAt(offset + i));
  }

  mutable std::size_t largestRead = 0;
};

void expectRange(const Extent& view, const Strided& array, std::int64_t from, std::int64_t count) {
  std::string expected;
  for (std::int64_t at = from; at < from + count; ++at) {
    std::int64_t index = at / array.elementBytes;
    std::int64_t element = array.offset;
    for (std::size_t axis = array.shape.size(); axis-- > 0; index /= array.shape[axis]) {
      element += index % array.shape[axis] * array.strides[axis];
    }
    expected += byteAt(element * array.elementBytes + at % array.elementBytes);
  }
  EXPECT_TRUE((Extent{view.source, view.offset + from, count}.text() == expected))
      << count << " bytes from " << from;
}

TEST(Views, GiveAnyRangeOfAnyStrides) {
  const Extent storage{std::make_shared<Pattern>(), 0, std::int64_t{1} << 40};
  const std::vector<std::int64_t> strides{0, 1, 1, 2, 3, 6, 20, 9000, std::int64_t{1} << 32};
  std::minstd_rand random(1);
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random()) % end; };
  for (int i = 0; i < 300; ++i) {
    Strided array{.elementBytes = 1 << below(4), .offset = below(9)};
    for (std::int64_t rank = below(5); rank > 0; --rank) {
      array.shape.push_back(1 + below(5));
      array.strides.push_back(strides[below(std::ssize(strides))]);
    }
    const Extent view = rowMajor(storage, array).value();
    expectRange(view, array, 0, view.size);
    const std::int64_t from = below(view.size);
    expectRange(view, array, from, below(view.size - from + 1));
  }
}

TEST(Views, TransposeBeyondFourGibibytesInSmallPieces) {
  const auto pattern = std::make_shared<Pattern>();
  const Strided array{1024, 0, {5000, 1000}, {1, 5000}};
  const std::int64_t size = std::int64_t{5000} * 1000 * 1024;
  const Extent view = rowMajor({pattern, 0, size}, array).value();
  ASSERT_EQ(view.size, size);
  expectRange(view, array, (std::int64_t{1} << 32) - 3000, 6000);
  expectRange(view, array, size - 5000, 5000);
  EXPECT_LE(pattern->largestRead, 1U << 20);
}

TEST(Views, TransposeLongRowsThatAreReadOneByOne) {
  const Extent storage{std::make_shared<Pattern>(), 0, std::int64_t{1} << 30};
  for (const Strided& array :
       {Strided{2, 3, {2051, 300}, {1, 2051}}, Strided{4, 0, {2, 1024, 7}, {63000, 1, 9000}}}) {
    const Extent view = rowMajor(storage, array).value();
    expectRange(view, array, 0, view.size);
  }
}

TEST(Views, StayWithinTheirStorage) {
  const Extent storage{std::make_shared<Pattern>(), 16, 48};
  const Extent plain = rowMajor(storage, {4, 6, {2, 1, 3}, {3, 99, 1}}).value();
  EXPECT_EQ(plain.source, storage.source);
  EXPECT_EQ(plain.offset, 40);
  EXPECT_EQ(plain.size, 24);
  EXPECT_FALSE(rowMajor(storage, {4, 7, {2, 3}, {3, 1}}));
  EXPECT_FALSE(rowMajor(storage, {4, 12, {}, {}}));
  EXPECT_FALSE(rowMajor(storage, {4, 6, {2}, {-1}}));
  EXPECT_FALSE(rowMajor(storage, {4, 0, {5}, {std::int64_t{1} << 62}}));
  EXPECT_FALSE(rowMajor(storage, {4, 0, {2, 2}, {1}}));
  EXPECT_EQ(rowMajor(storage, {4, 99, {0, 3}, {3, 1}}).value().size, 0);
}

TEST(Views, SwapBytesFromAnyOffset) {
  const Extent swapped = byteSwapped({std::make_shared<Pattern>(), 1, 12}, 4);
  EXPECT_EQ((Extent{swapped.source, 3, 3}.text()), (std::string{byteAt(1), byteAt(8), byteAt(7)}));
}

}  // namespace
}  // namespace quantscope::test
