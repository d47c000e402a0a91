#include "kernels/feedback/cpu_solver.h"

#include <algorithm>
#include <array>

#include "kernels/feedback/by_family.h"
#include "kernels/feedback/census.h"
#include "kernels/feedback/cpu_algebra.h"

namespace quantscope {
namespace {

constexpr int kBatch = 64;   ///< The columns whose errors one product passes on.
constexpr int kStride = 16;  ///< The compiler vectorises a loop of fixed length.
static_assert(kBatch <= CpuAlgebra::kSlack && kBatch % kLargestGroup == 0);

void flipBits(std::byte* byte, std::uint32_t bits) { *byte ^= static_cast<std::byte>(bits); }

/// For the schemes in which each weight has a code of its own.
class CpuSolver final : public FeedbackSolver {
 public:
  CpuSolver(std::shared_ptr<CpuAlgebra> algebra, int span, const SweepLoops& loops)
      : algebra_(std::move(algebra)), span_(span), loops_(loops) {}

  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    const int runs[] = {span_, 1};
    size_ = static_cast<int>(size);
    descents_ = descents;
    return algebra_->arrange(hessian, size, damping, runs) && algebra_->factor(1, descents > 0);
  }

  Losses sweep(const CodedWeights& rows) override {
    const CodeMap map = codeMapOf(rows);
    return algebra_->sweepTiles(rows, [&](const CodedWeights& tile) {
      return sweepTile({map, static_cast<std::uint32_t>(tile.first),
                        static_cast<int>(tile.weights.count / size_), tile.weights});
    });
  }

  CodeCensus read(const CodedWeights& coded, std::int64_t /*rowLength*/, FloatType stored,
                  const Readout& readout) override {
    const CodeMap map = codeMapOf(coded);
    CodeCensus census = takeCensus(coded, map.codec.codeCount(), stored, readout,
                                   [&](std::uint32_t i, std::vector<std::int64_t>& codeUse) {
                                     const StoredWeight weight = map.at(i);
                                     ++codeUse[weight.code];
                                     readScale(weight, i - coded.first, span_, readout.scales);
                                     return map.decoded(weight);
                                   });
    if (span_ > 1) census.scales = coded.weights.count / span_;
    return census;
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
      const bool rescales = span_ > 1 && !descends;
      const std::vector<float> shares =
          rescales ? sharesWithinGroups({begin, end}) : std::vector<float>();
      for (int row = 0; row < tile.rows; ++row) {
        const float* earlier = feedback.data() + std::int64_t{row} * size_;
        float* own = changes.data() + std::int64_t{row} * kBatch;
        losses += rescales ? rescaleBatch(tile, row, {begin, end}, earlier, shares.data(), own)
                           : passBatch(tile, row, {begin, end}, earlier, descends, own);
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
    std::array<float, kBatch> added{};
    Losses losses;
    for (std::int64_t j = batch.end - 1; j >= batch.begin; --j) {
      const std::uint32_t place = row * size_ + order.columns[j];
      const float weight = weightAt(tile.weights.data, tile.weights.type, place);
      const StoredWeight stored = map.at(tile.first + place);
      const float target = weight + (feedback[j] + added[j - batch.begin]);
      const Coded coded = codeOf(map.codec, map.book, stored.normalize(target));
      map.change(stored, storedCode(map.codec, map.book, coded.rank), flipBits);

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

  /// ScaledGroup::shares of each group in turn.
  std::vector<float> sharesWithinGroups(Range batch) const {
    std::vector<float> shares;
    for (std::int64_t j = batch.begin; j < batch.end; ++j) {
      const std::int64_t first = j - j % span_;
      for (std::int64_t i = first; i < first + span_; ++i) {
        shares.push_back(algebra_->feedback().shares[i * size_ + j]);
      }
    }
    return shares;
  }

  Losses rescaleBatch(const Tile& tile, int row, Range batch, const float* feedback,
                      const float* sharesWithin, float* errors) const {
    const CpuAlgebra::Coupling& coupling = algebra_->feedback();
    const ColumnOrder& order = algebra_->order();
    const CodeMap& map = tile.map;
    const GroupSearch search = loops_.groupSearch(span_, map.codec.coding);
    const auto placeOf = [&](std::int64_t j) {
      return row * size_ + order.columns[batch.begin + j];
    };
    std::array<float, kBatch> weights{};
    std::array<float, kBatch> targets{};
    for (std::int64_t j = 0; j < batch.size(); ++j) {
      weights[j] = weightAt(tile.weights.data, tile.weights.type, placeOf(j));
      targets[j] = weights[j] + feedback[batch.begin + j];
    }

    Losses losses;
    for (std::int64_t first = batch.size() - span_; first >= 0; first -= span_) {
      const StoredWeight member = map.at(tile.first + placeOf(first));
      const auto [chosen, loss] =
          search(map, member,
                 {&weights[first], &targets[first], sharesWithin + first * span_,
                  &coupling.costs.values[batch.begin + first]},
                 errors + first);
      losses.after += loss;
      for (std::int64_t j = first; j < first + span_; ++j) {
        losses.before +=
            order.diagonal[batch.begin + j] *
            recode(map, map.at(tile.first + placeOf(j)), chosen, weights[j], errors[j], flipBits);
        const float error = errors[j];
        const float* shares = &coupling.shares[(batch.begin + j) * size_ + batch.begin];
        for (int i = 0; i < first; i += kStride) {
          for (int k = i; k < i + kStride; ++k) targets[k] += error * shares[k];
        }
      }
      ScaleStore(map, member).write(chosen, flipBits);
    }
    return losses;
  }

  std::shared_ptr<CpuAlgebra> algebra_;
  int span_;  ///< As rescaledSpanOf says.
  SweepLoops loops_;
  int size_ = 0;
  int descents_ = 0;
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCpuSolver() {
  return makeCpuSolver({sweepLatticeBatchPlainly, plainGroupSearch});
}

std::unique_ptr<FeedbackSolver> makeCpuSolver(const SweepLoops& loops) {
  const auto algebra = std::make_shared<CpuAlgebra>();
  std::vector<FamilySolver> solvers;
  for (const int span : {32, 16, kLargestGroup, 1}) {
    solvers.push_back({false, span, std::make_unique<CpuSolver>(algebra, span, loops)});
  }
  for (const int span : {16, 32})
    solvers.push_back({true, span, makeCpuLatticeSolver(algebra, span, loops.sweepLattice)});
  return makeSolverByFamily(std::move(solvers));
}

}  // namespace quantscope
