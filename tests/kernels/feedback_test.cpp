// Error feedback on every back end, beside a plain loop in double precision.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback_solver.h"
#include "kernels/fit.h"
#include "kernels/reading.h"
#include "kernels/schemes/traits.h"
#include "tests/kernels/cases.h"

namespace quantscope::test {
namespace {

constexpr Damping kDamping{0.02F, 0.01F};

/// Of inputs that are correlated with their neighbours, and differ in size.
std::vector<float> hessianOf(int size, float decay = 0.2F) {
  const std::vector<float> gains = normalValues(size, 0.7F, 3);
  std::vector<float> hessian;
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      hessian.push_back(
          std::exp(gains[i] + gains[j] - decay * static_cast<float>(std::abs(i - j))));
    }
  }
  return hessian;
}

std::vector<double> damped(const std::vector<float>& hessian, std::int64_t size) {
  std::vector<double> matrix(hessian.begin(), hessian.end());
  double trace = 0;
  for (std::int64_t j = 0; j < size; ++j) trace += matrix[j * size + j];
  for (std::int64_t j = 0; j < size; ++j) {
    matrix[j * size + j] *= 1 + kDamping.own;
    matrix[j * size + j] += kDamping.mean * trace / static_cast<double>(size);
  }
  return matrix;
}

/// Σ e·H·eᵀ over the rows.
double lossOf(const Tensor& tensor, const std::vector<float>& decoded,
              const std::vector<double>& hessian) {
  const std::int64_t size = tensor.shape.back();
  double loss = 0;
  std::vector<double> errors(size);
  for (std::int64_t row = 0; row < std::ssize(decoded); row += size) {
    for (std::int64_t j = 0; j < size; ++j) errors[j] = tensor.values[row + j] - decoded[row + j];
    for (std::int64_t i = 0; i < size; ++i) {
      loss += std::inner_product(errors.begin(), errors.end(), &hessian[i * size], 0.0) * errors[i];
    }
  }
  return loss;
}

/// One step of Gauss and Jordan. Doing it for each k inverts a matrix. Doing it to an inverse
/// leaves, in the other rows and columns, the inverse of the matrix without k.
void pivotOn(std::vector<double>& matrix, std::int64_t size, std::int64_t k) {
  double* own = &matrix[k * size];
  const double pivot = std::exchange(own[k], 1);
  for (std::int64_t j = 0; j < size; ++j) own[j] /= pivot;
  for (std::int64_t i = 0; i < size; ++i) {
    if (i == k) continue;
    double* row = &matrix[i * size];
    const double share = std::exchange(row[k], 0);
    for (std::int64_t j = 0; j < size; ++j) row[j] -= share * own[j];
  }
}

std::vector<Reading> readingsOf(const Outcome& outcome, const std::vector<Bytes>& bytes) {
  std::vector<const std::byte*> planes;
  planes.reserve(bytes.size());
  for (const Bytes& plane : bytes)
    planes.push_back(reinterpret_cast<const std::byte*>(plane.data()));
  return readWeights(outcome.scheme, {0, outcome.matrix}, planes, {0, outcome.matrix.size()});
}

/// GPTQ as its paper starts: round one weight, move the others by the inverse of H, and take that
/// weight out of the inverse. It shares no step with the solver's factorization. It takes the
/// scales of `readings`, and keeps each `span` of columns together.
std::vector<float> byTextbook(const Tensor& tensor, const Scheme& scheme,
                              const std::vector<Reading>& readings, int span,
                              std::vector<double> inverse) {
  const std::int64_t size = tensor.shape.back();
  const auto at = [&](std::int64_t i, std::int64_t j) -> double& { return inverse[i * size + j]; };
  std::vector<std::int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> sums(size);
  for (const std::int64_t j : order) sums[j / span] += at(j, j);
  std::ranges::sort(order, std::greater(),
                    [&](std::int64_t j) { return std::pair(sums[j / span], at(j, j)); });
  for (const std::int64_t k : order) pivotOn(inverse, size, k);

  const std::vector<float> levels = levelsByCode(scheme);
  std::vector<double> weights(tensor.values.begin(), tensor.values.end());
  std::vector<float> decoded(weights.size());
  for (const std::int64_t k : order) {
    for (std::int64_t row = 0; row < std::ssize(weights); row += size) {
      const Reading& reading = readings[row + k];
      const auto valueOf = [&](float level) {
        return level * reading.scale + reading.offset.value_or(0);
      };
      const auto distanceOf = [&](float level) {
        return std::abs(valueOf(level) - weights[row + k]);
      };
      decoded[row + k] = valueOf(std::ranges::min(levels, {}, distanceOf));
      const double error = (weights[row + k] - decoded[row + k]) / at(k, k);
      for (std::int64_t j = 0; j < size; ++j) weights[row + j] -= error * at(k, j);
    }
    pivotOn(inverse, size, k);
  }
  return decoded;
}

/// What a lattice's group of eight costs, and the least that it could with any one grid row
/// changed. It takes the group's own signs, or the targets' where the type can store them.
std::pair<double, double> groupLosses(LatticeKind kind, const std::byte* record, int first,
                                      const double* targets, const std::vector<double>& costs) {
  const LatticeType type = latticeTypeOf(kind);
  const LatticeWeight stored = latticeWeightOf(kind, record, first);
  const auto lossWith = [&](const std::array<double, 8>& values, unsigned signs) {
    double errors[8];
    for (int j = 0; j < 8; ++j) {
      const double level = ((signs >> j & 1U) != 0 ? -values[j] : values[j]) + stored.shift;
      errors[j] = targets[j] - level * stored.multiple * stored.blockScale;
    }
    double loss = 0;
    const double* cost = costs.data();
    for (const double one : errors) {
      for (const double other : errors) loss += one * other * *cost++;
    }
    return loss;
  };
  std::array<double, 8> own{};
  const unsigned signs = stored.signs.value_or(0);
  unsigned natural = 0;
  for (int j = 0; j < 8; ++j) {
    own[j] = latticeWeightOf(kind, record, first + j).rowValues[j % type.rowLength];
    if (type.isSigned() && targets[j] < 0) natural |= 1U << j;
  }
  if (type.hasParity() && std::popcount(natural) % 2 == 1) natural = signs;
  double least = INFINITY;
  for (int at = 0; at < 8; at += type.rowLength) {
    for (int row = 0; row < type.rowCount(); ++row) {
      std::array<double, 8> values = own;
      std::ranges::copy(gridRowOf(kind, row), values.begin() + at);
      least = std::min(least, lossWith(values, signs));
      if (natural != signs) least = std::min(least, lossWith(values, natural));
    }
  }
  return {lossWith(own, signs), least};
}

/// Follows a lattice's sweep through rows of one block as byTextbook would, a group at a time, and
/// sums the groupLosses at the targets and costs that it finds.
std::pair<double, double> latticeByTextbook(const Tensor& tensor, LatticeKind kind,
                                            const Bytes& records,
                                            const std::vector<double>& hessian,
                                            std::vector<double> inverse) {
  constexpr std::int64_t kSize = kLatticeBlock;
  const LatticeType type = latticeTypeOf(kind);
  std::vector<std::pair<double, int>>
      order;  // Spans by their diagonal, and their groups backwards.
  for (int first = 0; first < kSize; first += 8) {
    double sum = 0;
    for (int j = 0; j < type.span; ++j)
      sum += hessian[(first - first % type.span + j) * (kSize + 1)];
    order.emplace_back(sum, first);
  }
  std::ranges::sort(order, std::greater());

  std::vector<double> weights(tensor.values.begin(), tensor.values.end());
  const auto recordOf = [&](std::int64_t row) {
    return reinterpret_cast<const std::byte*>(&records[row * type.recordBytes]);
  };
  std::pair<double, double> sums;
  for (const auto& [sum, first] : order) {
    std::vector<double> costs(64);
    for (int i = 0; i < 64; ++i) costs[i] = inverse[(first + i / 8) * kSize + first + i % 8];
    for (int k = 0; k < 8; ++k) pivotOn(costs, 8, k);
    for (std::int64_t row = 0; row < tensor.shape[0]; ++row) {
      const auto [own, least] =
          groupLosses(kind, recordOf(row), first, &weights[row * kSize + first], costs);
      sums = {sums.first + own, sums.second + least};
    }
    for (int k = first; k < first + 8; ++k) {
      for (std::int64_t row = 0; row < tensor.shape[0]; ++row) {
        const double error =
            (weights[row * kSize + k] - latticeWeightOf(kind, recordOf(row), k).decoded) /
            inverse[k * kSize + k];
        for (std::int64_t j = 0; j < kSize; ++j)
          weights[row * kSize + j] -= error * inverse[k * kSize + j];
      }
      pivotOn(inverse, kSize, k);
    }
  }
  return sums;
}

constexpr const char* kLatticeNames[] = {"iq1_s", "iq1_m",   "iq2_xxs", "iq2_xs",
                                         "iq2_s", "iq3_xxs", "iq3_s"};

class Feedback : public OnBackend {
 protected:
  struct Refined {
    Outcome rounded;
    std::vector<Bytes> planes;
    std::vector<float> decoded;  ///< By the back end's own decoder.
    Losses losses;
    std::vector<float> scales;  ///< As the solver reads them.
  };

  void SetUp() override {
    OnBackend::SetUp();
    if (!IsSkipped() && !HasFailure()) solver_ = backend().makeSolver();
  }
  void TearDown() override {
    solver_.reset();
    OnBackend::TearDown();
  }

  Buffer resident(const void* data, std::int64_t bytes) {
    Buffer memory = backend().tryAllocate(roundUp(bytes, 4));
    backend().copy(memory.get(), data, bytes);
    return memory;
  }

  /// It sweeps the first row apart from the rest, and checks what the solver then reads.
  Refined refine(const Scheme& scheme, const Tensor& tensor, bool keepsScales = false) {
    Refined refined{quantize(backend(), scheme, tensor)};
    const Weights host = tensor.weights();
    const Fit fit = fitTensor(
        backend(), refined.rounded.scheme, refined.rounded.matrix, backend().profile({&host, 1})[0],
        [&](const Chunk& chunk) { return host.slice(chunk.firstWeight, chunk.matrix.size()); });
    refined.planes = refined.rounded.planes;
    std::vector<Buffer> memory;
    std::vector<std::byte*> planes;
    planes.reserve(refined.planes.size());
    for (const Bytes& plane : refined.planes) {
      planes.push_back(memory.emplace_back(resident(plane.data(), std::ssize(plane))).get());
    }
    const Buffer stored = resident(host.data, host.count * bytesOf(host.type));
    const Weights weights{stored.get(), host.type, host.count};
    const std::int64_t size = tensor.shape.back();
    refined.losses = solver_->sweep({fit, planes, 0, weights.slice(0, size), keepsScales});
    refined.losses +=
        solver_->sweep({fit, planes, size, weights.slice(size, host.count - size), keepsScales});
    for (std::size_t i = 0; i < planes.size(); ++i) {
      backend().copy(refined.planes[i].data(), planes[i], std::ssize(refined.planes[i]));
    }
    refined.decoded = decode(backend(), fit.scheme, fit.matrix, refined.planes);
    refined.scales = expectRead({fit, planes, 0, weights}, tensor, refined.decoded);
    return refined;
  }

  std::vector<float> expectRead(const CodedWeights& coded, const Tensor& tensor,
                                const std::vector<float>& values) {
    const std::int64_t count = coded.weights.count;
    const Buffer memory = backend().tryAllocate(9 * count);
    auto* floats = reinterpret_cast<float*>(memory.get());
    const CodeCensus census = solver_->read(coded, tensor.shape.back(), FloatType::F32,
                                            {floats, floats + count, floats + 2 * count});
    std::vector<float> read(2 * count + census.scales);
    backend().copy(read.data(), floats, 4 * std::ssize(read));
    std::vector<float> scales(read.begin() + 2 * count, read.end());
    read.resize(2 * count);

    std::vector<float> expected = values;
    for (std::int64_t i = 0; i < count; ++i) expected.push_back(tensor.values[i] - values[i]);
    EXPECT_TRUE(read == expected);
    const auto errors = std::span(expected).subspan(count);
    const auto worst = std::ranges::max_element(errors, {}, [](float e) { return std::abs(e); });
    EXPECT_EQ(census.maxError, std::abs(*worst));
    EXPECT_EQ(census.maxErrorAt, worst - errors.begin());
    EXPECT_EQ(std::reduce(census.codeUse.begin(), census.codeUse.end()),
              count / Layout(coded.fit.scheme, coded.fit.matrix).fields().front().weightsPerItem);
    return scales;
  }

  std::unique_ptr<FeedbackSolver> solver_;
};

// A CPU's solver is the same on every instruction set, but for its searches of grids and scales.
INSTANTIATE_TEST_SUITE_P(, Feedback, testing::Values("reference", "cuda"),
                         [](const auto& backend) { return backend.param; });

TEST_P(Feedback, ChoosesTheCodesOfTheTextbook) {
  for (const auto& [scheme, size, span] : {std::tuple("int4", 161, 1),
                                           {"nf4", 37, 1},
                                           {"q4_k", 256, 32},
                                           {"q3_k", 256, 16},
                                           {"nf4", 192, 64}}) {
    SCOPED_TRACE(scheme);
    const Tensor tensor("rows", {70, size}, normalValues(70L * size, 0.02F, 1), FloatType::BF16);
    const std::vector<float> hessian = hessianOf(size);
    ASSERT_TRUE(solver_->factor(hessian.data(), size, kDamping, 0));
    const Refined refined = refine(parseScheme(scheme), tensor);
    const std::vector<float> expected =
        byTextbook(tensor, refined.rounded.scheme, readingsOf(refined.rounded, refined.planes),
                   span, damped(hessian, size));

    // One target that lies between two levels can change the rest of its row.
    int equalRows = 0;
    for (std::int64_t at = 0; at < std::ssize(expected); at += size) {
      const auto row = std::span(expected).subspan(at, size);
      equalRows += std::equal(row.begin(), row.end(), &refined.decoded[at]) ? 1 : 0;
    }
    EXPECT_GE(equalRows, 68);
    EXPECT_EQ(refine(parseScheme(scheme), tensor).planes, refined.planes);
  }
}

TEST_P(Feedback, ThePivotsGiveTheLossInEveryScheme) {
  int turn = 0;
  for (const int size : {256, 75}) {
    const std::vector<float> hessian = hessianOf(size);
    const std::vector<double> exact = damped(hessian, size);
    ASSERT_TRUE(solver_->factor(hessian.data(), size, kDamping, 0));
    for (const Scheme& wanted : schemeCases()) {
      const std::int64_t rows = wanted.has(Flag::Tiled) && size == 256 ? 128 : 3;
      const Scheme scheme =
          adaptToShape(wanted, std::array<std::int64_t, 2>{rows, size}, true).scheme;
      if (!takesFeedback(scheme) || scheme.has(Flag::Search)) continue;
      SCOPED_TRACE(toString(scheme));
      const Tensor tensor("rows", {rows, size}, normalValues(rows * size, 0.02F, 2),
                          static_cast<FloatType>(++turn % 3));
      const Refined refined = refine(scheme, tensor);
      const double loss = lossOf(tensor, refined.decoded, exact);
      EXPECT_NEAR(refined.losses.after, loss, 1e-3 * loss);
      EXPECT_LT(loss, lossOf(tensor, refined.rounded.decoded, exact));
      if (HasFailure()) return;
    }
  }
}

TEST_P(Feedback, ScalesThatTheSweepChoosesBeatThoseOfASearch) {
  const Tensor tensor("rows", {40, 256}, normalValues(40L * 256, 0.02F, 10));
  const std::vector<float> hessian = hessianOf(256, 0.8F);
  ASSERT_TRUE(solver_->factor(hessian.data(), 256, kDamping, 0));
  for (const auto& [name, span] : {std::pair("q2_k", 16),
                                   {"q4_k", 32},
                                   {"q6_k", 16},
                                   {"iq4_xs", 32},
                                   {"q4_0:search", 32},
                                   {"q4_1:search", 32},
                                   {"nf4:search", 64},
                                   {"nvfp4:search", 16}}) {
    SCOPED_TRACE(name);
    const Refined kept = refine(parseScheme(name), tensor, true);
    const Refined chosen = refine(parseScheme(name), tensor);
    EXPECT_LT(chosen.losses.after, 0.95 * kept.losses.after);
    EXPECT_NEAR(chosen.losses.before, kept.losses.before, 1e-4 * kept.losses.before);

    const auto scalesOf = [step = span](const Outcome& outcome, const std::vector<Bytes>& planes) {
      const std::vector<Reading> readings = readingsOf(outcome, planes);
      std::vector<float> scales;
      for (std::size_t i = 0; i < readings.size(); i += step)
        scales.push_back(std::abs(readings[i].scale));
      return scales;
    };
    EXPECT_EQ(scalesOf(kept.rounded, kept.planes), scalesOf(kept.rounded, kept.rounded.planes));
    EXPECT_EQ(chosen.scales, scalesOf(chosen.rounded, chosen.planes));
  }
}

TEST_P(Feedback, RowsOfAnyMagnitudeGetFiniteScales) {
  std::vector<float> values;
  for (const float deviation : {0.0F, 1e-40F, 1e-20F, 1e-7F, 1.0F, 1e4F, 1e25F}) {
    for (const float value : normalValues(256, 1, 11)) values.push_back(value * deviation);
  }
  const Tensor tensor("rows", {7, 256}, values);
  const std::vector<float> hessian = hessianOf(256);
  ASSERT_TRUE(solver_->factor(hessian.data(), 256, kDamping, 0));
  for (const char* name : {"q3_k", "q4_k", "q4_0", "q5_1", "nf4", "kbit3", "nvfp4"}) {
    SCOPED_TRACE(name);
    const Refined refined = refine(parseScheme(name), tensor);
    EXPECT_TRUE(std::ranges::all_of(refined.decoded, [](float v) { return std::isfinite(v); }));
    EXPECT_TRUE(std::ranges::equal(std::span(refined.decoded).first(256),
                                   std::span(refined.rounded.decoded).first(256)));
  }
}

TEST_P(Feedback, EachDescentLowersTheLoss) {
  for (const int size : {200, 224}) {
    const Tensor tensor("rows", {20, size}, normalValues(20L * size, 0.02F, 4));
    const std::vector<float> hessian = hessianOf(size);
    double previous = INFINITY;
    for (int descents = 0; descents < 3; ++descents) {
      ASSERT_TRUE(solver_->factor(hessian.data(), size, kDamping, descents));
      const Refined refined = refine(parseScheme("int2"), tensor);
      const double loss = lossOf(tensor, refined.decoded, damped(hessian, size));
      EXPECT_NEAR(refined.losses.after, loss, 1e-3 * loss);
      EXPECT_LT(loss, previous);
      previous = loss;
    }
  }
}

TEST_P(Feedback, ALatticeTakesTheBestRowsForTheTargetsOfTheTextbook) {
  const Tensor tensor("rows", {4, 256}, normalValues(1024, 0.02F, 6));
  const std::vector<float> hessian = hessianOf(256, 1.2F);
  const std::vector<double> exact = damped(hessian, 256);
  std::vector<double> inverse = exact;
  for (int k = 0; k < 256; ++k) pivotOn(inverse, 256, k);
  ASSERT_TRUE(solver_->factor(hessian.data(), 256, kDamping, 0));
  for (const char* name : kLatticeNames) {
    SCOPED_TRACE(name);
    const Refined refined = refine(parseScheme(name), tensor);
    const auto [own, least] = latticeByTextbook(tensor, latticeKindOf(parseScheme(name)),
                                                refined.planes[0], exact, inverse);
    EXPECT_NEAR(refined.losses.after, own, 1e-4 * own);
    EXPECT_LT(own, 1.04 * least);
  }
}

// The rows are of several blocks and batches. One block is zero, and so has no scale to search.
TEST_P(Feedback, DescentsLowerALatticesLoss) {
  constexpr int kSize = 512;
  std::vector<float> values = studentValues(5L * kSize, 0.02F, 7);
  std::fill_n(values.begin() + kSize, 256, 0.0F);
  const Tensor tensor("rows", {5, kSize}, values, FloatType::BF16);
  const std::vector<float> hessian = hessianOf(kSize);
  const std::vector<double> exact = damped(hessian, kSize);
  for (const char* name : {"iq1_m", "iq2_xs", "iq3_xxs"}) {
    SCOPED_TRACE(name);
    double previous = INFINITY;
    for (const int descents : {0, 3}) {
      ASSERT_TRUE(solver_->factor(hessian.data(), kSize, kDamping, descents));
      const Refined refined = refine(parseScheme(name), tensor);
      const double loss = lossOf(tensor, refined.decoded, exact);
      EXPECT_NEAR(refined.losses.after, loss, 1e-3 * loss);
      EXPECT_LT(loss, previous);
      previous = loss;
    }
  }
}

TEST_P(Feedback, OneHessianServesFamiliesInAnyOrder) {
  const Tensor tensor("rows", {70, 256}, normalValues(70L * 256, 0.02F, 8));
  const std::vector<float> hessian = hessianOf(256);
  ASSERT_TRUE(solver_->factor(hessian.data(), 256, kDamping, 1));
  std::map<std::string, std::vector<Bytes>> first;
  for (const char* name : {"q4_k", "iq2_xxs", "iq2_xs", "q4_k", "iq2_xxs"}) {
    const std::vector<Bytes> planes = refine(parseScheme(name), tensor).planes;
    EXPECT_TRUE(first.try_emplace(name, planes).first->second == planes) << name;
  }
}

TEST_P(Feedback, VectorsChangeNoByte) {
  if (GetParam() != "reference") GTEST_SKIP() << "a GPU's products round differently";
  const Tensor tensor("rows", {3, 256}, studentValues(768, 0.02F, 9));
  const std::vector<float> hessian = hessianOf(256);
  std::unique_ptr<FeedbackSolver> other = makeCpuDevice()->makeSolver();
  ASSERT_TRUE(solver_->factor(hessian.data(), 256, kDamping, 1));
  ASSERT_TRUE(other->factor(hessian.data(), 256, kDamping, 1));
  std::vector<const char*> names = {"q3_k", "q4_k", "nf4", "nvfp4"};
  names.insert(names.end(), std::begin(kLatticeNames), std::end(kLatticeNames));
  for (const char* name : names) {
    const std::vector<Bytes> planes = refine(parseScheme(name), tensor).planes;
    std::swap(solver_, other);
    EXPECT_TRUE(refine(parseScheme(name), tensor).planes == planes) << name;
  }
}

TEST_P(Feedback, RoundsPlainlyWhereInputsAreUnrelatedOrDead) {
  constexpr std::int64_t kSize = 64;
  std::vector<float> hessian(kSize * kSize);
  for (std::int64_t j = 0; j < kSize; ++j) hessian[j * kSize + j] = static_cast<float>(j % 3);
  ASSERT_TRUE(solver_->factor(hessian.data(), kSize, kDamping, 1));
  const Tensor tensor("rows", {4, kSize}, normalValues(4 * kSize, 0.02F, 5));
  const Refined refined = refine(parseScheme("int4:search"), tensor, true);
  EXPECT_EQ(refined.planes, refined.rounded.planes);
  EXPECT_NEAR(refined.losses.after, refined.losses.before, 1e-5 * refined.losses.before);
}

TEST_P(Feedback, RefusesWhatIsNoHessian) {
  for (const std::vector<float>& matrix : std::vector<std::vector<float>>{
           {0, 0, 0, 0}, {1, 2, 2, 1}, {1, NAN, NAN, 1}, {INFINITY, 0, 0, 1}}) {
    EXPECT_FALSE(solver_->factor(matrix.data(), 2, kDamping, 0));
  }
}

}  // namespace
}  // namespace quantscope::test
