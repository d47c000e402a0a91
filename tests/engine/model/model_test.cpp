#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/model/float_conversion.h"
#include "engine/model/natural_order.h"
#include "engine/session/open_model.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/model_files.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(NaturalOrder, IsTotalAndCountsNumbers) {
  const std::vector<std::string> sorted{"",    "a",    "a.b", "a0",    "a01",
                                        "a1",  "a1.w", "a2",  "a10",   "a99999999999999999999",
                                        "a_b", "a_b1", "b",   "\u00e9"};
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    for (std::size_t j = 0; j < sorted.size(); ++j) {
      EXPECT_EQ(naturalLess(sorted[i], sorted[j]), i < j) << sorted[i] << " " << sorted[j];
    }
  }
}

TEST(MemoryModel, SortsFindsAndReads) {
  const auto model = makeMemoryModel({memoryTensor<float>("l.10", DataType::F32, {2}, {1, 2}),
                                      memoryTensor<float>("l.2", DataType::F32, {}, {3})});
  EXPECT_EQ(model->find("l.2"), 0U);
  EXPECT_EQ(model->find("l.02"), std::nullopt);
  EXPECT_THAT(readWhole<float>(*model, "l.10"), ElementsAre(1, 2));
  std::byte eight[8];
  EXPECT_THROW(model->read(1, 4, eight), std::out_of_range);
  EXPECT_THROW(model->readPlane(1, 0, 0, eight), std::out_of_range);
  EXPECT_NE(model->id(), makeMemoryModel({})->id());
}

TEST(MemoryModel, RefusesWrongSizesAndRepeatedNames) {
  EXPECT_THROW(makeMemoryModel({memoryTensor<float>("a", DataType::F32, {2}, {1})}),
               std::invalid_argument);
  const MemoryTensor tensor = memoryTensor<float>("a", DataType::F32, {1}, {1});
  EXPECT_THAT(fileErrorOf([&] { makeMemoryModel({tensor, tensor}); }), HasSubstr("two tensors"));
}

TEST(SampleModel, IsTheSameEverywhereAndInAnyPieces) {
  const auto model = openSampleModel();
  EXPECT_TRUE(model->catalogue().synthetic);
  const std::string name = "model.layers.0.self_attn.k_proj.weight";
  const auto whole = readWhole<std::uint16_t>(*model, name);
  std::uint32_t checksum = 0;
  for (const std::uint16_t bits : whole) checksum = checksum * 31 + bits;
  EXPECT_EQ(checksum, 2065411088U);  // Recorded on x86-64 with GCC 12.

  std::vector<std::uint16_t> part(700);
  model->read(model->find(name).value(), 602, std::as_writable_bytes(std::span(part)));
  EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + 301));
}

template <typename To, typename From>
std::vector<To> converted(DataType from, const std::vector<From>& values, DataType to,
                          std::int64_t clipped = 0) {
  std::vector<To> out(values.size());
  EXPECT_EQ(convertFloats(from, std::as_bytes(std::span(values)), to,
                          reinterpret_cast<std::byte*>(out.data())),
            clipped);
  return out;
}

TEST(FloatConversion, WidensFloat8) {
  using testing::IsNan;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<std::uint8_t> codes{0x01, 0x38, 0xFB, 0x7C, 0x7E, 0xFF};
  EXPECT_THAT(converted<float>(DataType::F8E4M3, codes, DataType::F32),
              ElementsAre(0x1p-9F, 1, -352, 384, 448, IsNan()));
  EXPECT_THAT(converted<float>(DataType::F8E5M2, codes, DataType::F32),
              ElementsAre(0x1p-16F, 0.5F, -57344, kInfinity, IsNan(), IsNan()));
}

TEST(FloatConversion, RoundsDoublesOnlyOnce) {
  // Through float, the first and last would become ties and go the wrong way.
  const std::vector<double> values{1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11, 1 + 0x3p-11 - 0x1p-40};
  EXPECT_THAT(converted<std::uint16_t>(DataType::F64, values, DataType::F16),
              ElementsAre(0x3C01, 0x3C00, 0x3C01));
}

TEST(FloatConversion, ClipsFiniteValuesAndKeepsInfinity) {
  using Limits = std::numeric_limits<float>;
  const std::vector<double> values{-1e60, 1e5, HUGE_VAL, 1e-60};
  EXPECT_THAT(converted<float>(DataType::F64, values, DataType::F32, 1),
              ElementsAre(-Limits::max(), 1e5F, Limits::infinity(), 0));
  EXPECT_THAT(converted<std::uint16_t>(DataType::F64, values, DataType::F16, 2),
              ElementsAre(0xFBFF, 0x7BFF, 0x7C00, 0));
  EXPECT_THAT(converted<std::uint16_t>(DataType::F64, values, DataType::BF16, 1),
              ElementsAre(0xFF7F, 0x47C3, 0x7F80, 0));
}

}  // namespace
}  // namespace quantscope::test
