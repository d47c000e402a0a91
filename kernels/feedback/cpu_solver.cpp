#include <algorithm>
#include <array>

#include "kernels/feedback/by_family.h"
#include "kernels/feedback/census.h"
#include "kernels/feedback/cpu_algebra.h"
#include "kernels/feedback/lattice_solver.h"

namespace quantscope {
namespace {

constexpr int kBatch = 64;   ///< The columns whose errors one product passes on.
constexpr int kStride = 16;  ///< The compiler vectorises a loop of fixed length.
static_assert(kBatch <= CpuAlgebra::kSlack);

/// For the schemes in which each weight has a code of its own.
class CpuSolver final : public FeedbackSolver {
 public:
  explicit CpuSolver(std::shared_ptr<CpuAlgebra> algebra) : algebra_(std::move(algebra)) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    constexpr int kRuns[] = {1};
    size_ = static_cast<int>(size);
    descents_ = descents;
    return algebra_->arrange(hessian, size, damping, kRuns) && algebra_->factor(1, descents > 0);
  }

  Losses sweep(const CodedWeights& rows) override {
    const CodeMap map = codeMapOf(rows);
    return algebra_->sweepTiles(rows, [&](const CodedWeights& tile) {
      return sweepTile({map, static_cast<std::uint32_t>(tile.first),
                        static_cast<int>(tile.weights.count / size_), tile.weights});
    });
  }

  CodeCensus read(const CodedWeights& coded, FloatType stored, float* decoded,
                  float* errors) override {
    const CodeMap map = codeMapOf(coded);
    return takeCensus(coded, map.codec.codeCount(), stored, decoded, errors,
                      [&](std::uint32_t i, std::vector<std::int64_t>& codeUse) {
                        const StoredWeight weight = map.at(i);
                        ++codeUse[weight.code];
                        return map.decoded(weight);
                      });
  }

 private:
  /// Rows that one thread takes from the last column to the first.
  struct Tile {
    const CodeMap& map;
    std::uint32_t first;
    int rows;
    Weights weights;
  };

  const CpuAlgebra::Coupling& couplingOf(bool descends) const {
    return descends ? algebra_->descent() : algebra_->feedback();
  }

  Losses sweepTile(const Tile& tile) const {
    std::vector<float> feedback(tile.weights.count);
    Losses losses = pass(tile, feedback, false);
    std::vector<float> errors(descents_ > 0 ? feedback.size() : 0);
    for (int descent = 0; descent < descents_; ++descent) {
      for (std::uint32_t i = 0; i < errors.size(); ++i) {
        const std::uint32_t place = i - i % size_ + algebra_->order().columns[i % size_];
        errors[i] = weightAt(tile.weights.data, tile.weights.type, place) -
                    tile.map.decoded(tile.map.at(tile.first + place));
      }
      algebra_->multiply(errors.data(), couplingOf(true).shares.data(), {tile.rows, size_}, size_,
                         0, feedback.data());
      losses += pass(tile, feedback, true);
    }
    return losses;
  }

  /// A descent passes on the change of each error, and gives the change of the loss.
  Losses pass(const Tile& tile, std::vector<float>& feedback, bool descends) const {
    const CpuAlgebra::Coupling& coupling = couplingOf(descends);
    std::vector<float> changes(std::size_t{CpuAlgebra::kTileRows} * kBatch);
    Losses losses;
    for (int end = size_; end > 0; end -= kBatch) {
      const int begin = std::max(0, end - kBatch);
      for (int row = 0; row < tile.rows; ++row) {
        losses += passBatch(tile, row, {begin, end}, feedback.data() + std::int64_t{row} * size_,
                            descends, changes.data() + std::int64_t{row} * kBatch);
      }
      if (begin == 0) break;
      algebra_->multiply(changes.data(), coupling.shares.data() + std::int64_t{begin} * size_,
                         {tile.rows, begin}, kBatch, 1, feedback.data());
    }
    return losses;
  }

  Losses passBatch(const Tile& tile, int row, Range batch, const float* feedback, bool descends,
                   float* changes) const {
    const CpuAlgebra::Coupling& coupling = couplingOf(descends);
    const ColumnOrder& order = algebra_->order();
    const CodeMap& map = tile.map;
    const auto flip = [](std::byte* byte, std::uint32_t bits) {
      *byte ^= static_cast<std::byte>(bits);
    };
    std::array<float, kBatch> added{};
    Losses losses;
    for (std::int64_t j = batch.end - 1; j >= batch.begin; --j) {
      const std::uint32_t place = row * size_ + order.columns[j];
      const float weight = weightAt(tile.weights.data, tile.weights.type, place);
      const StoredWeight stored = map.at(tile.first + place);
      const float target = weight + (feedback[j] + added[j - batch.begin]);
      const Coded coded = codeOf(map.codec, map.book, stored.normalize(target));
      map.change(stored, storedCode(map.codec, map.book, coded.rank), flip);

      const float old = map.decoded(stored);
      const float value = stored.decode(coded.level);
      losses += lossesOf(weight, target, old, value, order.diagonal[j], coupling.costs.values[j],
                         descends);
      const float change = changes[j - batch.begin] = (descends ? old : weight) - value;
      const float* shares = coupling.shares.data() + j * size_ + batch.begin;
      for (int i = 0; i < j - batch.begin; i += kStride) {
        for (int k = i; k < i + kStride; ++k) added[k] += change * shares[k];
      }
    }
    return losses;
  }

  std::shared_ptr<CpuAlgebra> algebra_;
  int size_ = 0;
  int descents_ = 0;
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCpuSolver() { return makeCpuSolver(sweepLatticeBatchPlainly); }

std::unique_ptr<FeedbackSolver> makeCpuSolver(LatticeBatchSweep sweep) {
  const auto algebra = std::make_shared<CpuAlgebra>();
  std::vector<FamilySolver> solvers;
  solvers.push_back({hasCodeMap, std::make_unique<CpuSolver>(algebra)});
  solvers.push_back({isLatticeWithSpan<16>, makeCpuLatticeSolver(algebra, 16, sweep)});
  solvers.push_back({isLatticeWithSpan<32>, makeCpuLatticeSolver(algebra, 32, sweep)});
  return makeSolverByFamily(std::move(solvers));
}

}  // namespace quantscope
