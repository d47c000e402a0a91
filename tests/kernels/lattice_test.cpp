// ggml's lattice types, beside what libggml made. Their error feedback is in feedback_test.cpp.

#include "kernels/families/lattice/lattice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/families/lattice/nearest.h"
#include "tests/kernels/harness.h"

namespace quantscope::test {
namespace {

/// Each with the sum of its grid. tests/interop/lattice_test.py checks the grids' digests.
constexpr std::pair<const char*, int> kLatticeSums[] = {
    {"iq1_s", -15},    {"iq1_m", -15},     {"iq2_xxs", 38611}, {"iq2_xs", 81582},
    {"iq2_s", 167589}, {"iq3_xxs", 25592}, {"iq3_s", 12748}};

TEST(LatticeGrids, AreThoseThatLibggmlDecodesWith) {
  for (const auto& [name, sum] : kLatticeSums) {
    const LatticeKind kind = latticeKindOf(parseScheme(name));
    std::vector<int> values;
    for (int row = 0; row < latticeTypeOf(kind).rowCount(); ++row) {
      std::ranges::copy(gridRowOf(kind, row), std::back_inserter(values));
    }
    EXPECT_EQ(std::reduce(values.begin(), values.end()), sum) << name;
    EXPECT_TRUE(Bytes(values.begin(), values.end()) == goldenBytes(name + std::string(".grid")))
        << name;
  }
}

TEST(LatticeWeights, AreTheProductOfThePartsThatTheLayoutPointsTo) {
  for (const auto& [name, sum] : kLatticeSums) {
    SCOPED_TRACE(name);
    const Bytes bytes = goldenBytes(name + std::string(".random.packed"));
    const std::vector<float> theirs = goldenFloats(name + std::string(".random.decoded"));
    const Layout layout(parseScheme(name), {1, std::ssize(theirs)});
    const auto* plane = reinterpret_cast<const std::byte*>(bytes.data());
    const ItemReader items{layout, {&plane, 1}};
    for (std::int64_t i = 0; i < std::ssize(theirs) && !HasFailure(); ++i) {
      const LatticeWeight weight = latticeWeightOf(items, i);
      const auto value = static_cast<float>(weight.rowValues[weight.position]);
      EXPECT_EQ(
          weight.blockScale * weight.multiple * ((weight.negative ? -value : value) + weight.shift),
          theirs[i]);
      EXPECT_EQ(weight.decoded, theirs[i]);

      const auto stored = [&](Role role) {
        const std::uint32_t bits =
            items.get(role, i / 256, i % 256 / layout.fieldWith(role)->weightsPerItem);
        return kLattices.valueOf(layout.scheme(), role, bits);
      };
      EXPECT_EQ(stored(Role::Code), weight.row);
      EXPECT_EQ(stored(Role::Scale), weight.blockScale);
      EXPECT_EQ(stored(Role::SubScale), weight.multiple);
      if (weight.signs) {
        EXPECT_EQ(stored(Role::Signs), *weight.signs % (1 << layout.fieldWith(Role::Signs)->bits));
      } else {
        EXPECT_EQ(stored(Role::Shift), weight.shift);
      }
    }
    for (std::int64_t bit = 0; bit < 8 * layout.planes()[0].recordBytes; ++bit) {
      ASSERT_GE(layout.ownerOf(0, bit).field, 0) << "bit " << bit;
    }
  }
}

TEST(LatticeSearch, CostsInBytesLoseLittleBesideAnExactSearch) {
  constexpr LatticeKind kKind = LatticeKind::Iq2S;
  constexpr LatticeType type = latticeTypeOf(kKind);
  const std::vector<float> weights = normalValues(2400, 22, 1);
  std::vector<float> importances = normalValues(2400, 2, 2);
  for (float& importance : importances) importance = std::exp(importance);
  double found = 0;
  double exact = 0;
  for (std::size_t first = 0; first < weights.size(); first += 8) {
    const GroupGoal goal = goalOf(type, &weights[first], &importances[first]);
    std::vector<double> errors(type.rowCount());
    for (int row = 0; row < type.rowCount(); ++row) {
      const std::vector<int> values = gridRowOf(kKind, row);
      for (int j = 0; j < 8; ++j)
        errors[row] +=
            importances[first + j] * std::pow(std::abs(double{weights[first + j]}) - values[j], 2);
    }
    found +=
        errors[nearestCode<kKind>(PlainScanner<kKind>{latticeGridOf(kKind)}, goal, 1, 0).rows[0]];
    exact += std::ranges::min(errors);
  }
  EXPECT_LT(found, 1.002 * exact);
}

class Lattice : public OnBackend {};
QUANTSCOPE_ON_EVERY_BACKEND(Lattice);

TEST_P(Lattice, RandomBytesDecodeAsInLibggml) {
  for (const auto& [name, sum] : kLatticeSums) {
    const std::vector<float> theirs = goldenFloats(name + std::string(".random.decoded"));
    const Bytes bytes = goldenBytes(name + std::string(".random.packed"));
    EXPECT_TRUE(decode(backend(), parseScheme(name), {2, std::ssize(theirs) / 2}, {bytes}) ==
                theirs)
        << name;
  }
}

TEST_P(Lattice, BeatsLibggmlUnderTheSameImportance) {
  Tensor input = goldenInput("matrix");
  input.importance = goldenFloats("lattice.importance");
  for (const auto& [name, sum] : kLatticeSums) {
    const Bytes theirs = goldenBytes(name + std::string(".matrix.packed"));
    EXPECT_LT(errorOf(input, quantize(backend(), name, input).decoded),
              errorOf(input, decode(backend(), parseScheme(name), {16, 512}, {theirs})))
        << name;
  }
}

// Such a weight makes a model's attention sink. Any lower level would drag its neighbours further.
TEST_P(Lattice, TheLargeWeightOfAMassiveInputLandsOnTheHighestLevel) {
  std::vector<float> values = normalValues(256, 0.2F, 5);
  values[32] = -6;
  Tensor tensor("row", {1, 256}, values);
  tensor.importance.assign(256, 1);
  tensor.importance[32] = 1e5F;
  for (const auto& [name, sum] : kLatticeSums) {
    const Outcome outcome = quantize(backend(), name, tensor);
    const LatticeKind kind = latticeKindOf(outcome.scheme);
    const LatticeWeight weight =
        latticeWeightOf(kind, reinterpret_cast<const std::byte*>(outcome.planes[0].data()), 32);
    EXPECT_NEAR(weight.decoded, -6, 0.01) << name;
    EXPECT_EQ(std::abs(weight.rowValues[weight.position]), latticeTypeOf(kind).levels.highest)
        << name;
  }
}

// Several slices, the last of which leaves some of a GPU's teams without a block.
TEST_P(Lattice, ManyBlocksUnderUnevenImportanceGetTheReferencesBytes) {
  if (GetParam() == "reference") GTEST_SKIP() << "it is the measure";
  Tensor tensor("rows", {47, 768}, studentValues(47L * 768, 0.02F, 3), FloatType::BF16);
  tensor.importance = normalValues(768, 3, 4);
  for (float& importance : tensor.importance) importance = std::exp(importance);
  static std::map<std::string, Outcome> expected;
  for (const auto& [name, sum] : kLatticeSums) {
    SCOPED_TRACE(name);
    if (!expected.contains(name)) expected[name] = quantize(*makeReferenceDevice(), name, tensor);
    expectSame(quantize(backend(), name, tensor), expected[name]);
  }
}

}  // namespace
}  // namespace quantscope::test
