#include <cblas.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/feedback/code_map.h"
#include "kernels/feedback/column_order.h"
#include "kernels/products/open_blas.h"

namespace quantscope {
namespace {

using Cholesky = void(const char* triangle, const int* size, float* matrix, const int* stride,
                      int* failure, std::size_t triangleLength);

constexpr int kBatch = 64;     ///< The columns whose errors one product passes on.
constexpr int kStride = 16;    ///< The compiler vectorises a loop of fixed length.
constexpr int kTileRows = 64;  ///< A multiple of 8, so that tiles share no byte.

/// What an error in column i adds to the target of column j, and what a miss in column j costs.
struct Coupling {
  std::vector<float> shares;  ///< [i][j], followed by room for a batch that is read past its end.
  std::vector<float> costs;
};

class CpuSolver final : public FeedbackSolver {
 public:
  bool factor(const float* hessian, std::int64_t size, Damping damping, int descents) override {
    size_ = static_cast<int>(size);
    descents_ = descents;
    std::vector<float> diagonal(size);
    for (std::int64_t j = 0; j < size; ++j) diagonal[j] = hessian[j * size + j];
    std::optional<ColumnOrder> order = columnOrderOf(diagonal, damping);
    if (!order) return false;
    order_ = std::move(*order);

    std::vector<float>& matrix = feedback_.shares;
    matrix.assign(size * size + kBatch, 0);
    tbb::parallel_for(std::int64_t{0}, size, [&](std::int64_t i) {
      const float* row = hessian + order_.columns[i] * size;
      for (std::int64_t j = 0; j < size; ++j) {
        matrix[i * size + j] = i == j ? order_.diagonal[i] : row[order_.columns[j]] / order_.unit;
      }
    });
    if (descents > 0) {
      descent_ = {matrix, order_.diagonal};
      divideColumns(descent_.shares, order_.diagonal, false);
    }

    int failure = 0;
    cholesky_("U", &size_, matrix.data(), &size_, &failure, 1);  // LAPACK sees it transposed.
    std::vector<float> roots(size);
    for (std::int64_t j = 0; j < size; ++j) roots[j] = matrix[j * size + j];
    if (failure != 0 || !std::ranges::all_of(roots, isFinite)) return false;
    divideColumns(matrix, roots, true);
    for (float& root : roots) root *= root;
    feedback_.costs = std::move(roots);
    return true;
  }

  Losses sweep(const CodedWeights& rows) override {
    const CodeMap map = codeMapOf(rows);
    const std::int64_t step = std::int64_t{kTileRows} * size_;
    const std::int64_t end = rows.first + rows.weights.count;
    const std::int64_t skipped = rows.first / step;
    std::vector<Losses> tiles(ceilDiv(end, step) - skipped);
    tbb::parallel_for(skipped, ceilDiv(end, step), [&](std::int64_t i) {
      const Range own{std::max(rows.first, i * step), std::min(end, (i + 1) * step)};
      tiles[i - skipped] = sweepTile({map, static_cast<std::uint32_t>(own.begin),
                                      static_cast<int>(own.size() / size_),
                                      rows.weights.slice(own.begin - rows.first, own.size())});
    });
    Losses losses;
    for (const Losses& tile : tiles) losses += tile;
    return {losses.before * order_.unit, losses.after * order_.unit};
  }

  CodeCensus read(const CodedWeights& coded, FloatType stored, float* decoded,
                  float* errors) override {
    constexpr std::int64_t kPiece = 1 << 16;
    const CodeMap map = codeMapOf(coded);
    const CodeCensus empty{std::vector<std::int64_t>(1 << map.codec.bits), 0, coded.first};
    std::vector<CodeCensus> pieces(ceilDiv(coded.weights.count, kPiece), empty);
    tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t piece) {
      CodeCensus& census = pieces[piece];
      const auto first = static_cast<std::int64_t>(piece) * kPiece;
      for (std::int64_t i = first; i < std::min(first + kPiece, coded.weights.count); ++i) {
        const StoredWeight weight = map.at(static_cast<std::uint32_t>(coded.first + i));
        ++census.codeUse[weight.code];
        decoded[i] = roundedTo(stored, map.decoded(weight));
        errors[i] = weightAt(coded.weights.data, coded.weights.type, i) - decoded[i];
        if (std::abs(errors[i]) <= census.maxError) continue;
        census.maxError = std::abs(errors[i]);
        census.maxErrorAt = coded.first + i;
      }
    });
    CodeCensus all = empty;
    for (const CodeCensus& piece : pieces) {
      std::ranges::transform(all.codeUse, piece.codeUse, all.codeUse.begin(), std::plus());
      if (piece.maxError <= all.maxError) continue;
      all.maxError = piece.maxError;
      all.maxErrorAt = piece.maxErrorAt;
    }
    return all;
  }

 private:
  /// Rows that one thread takes from the last column to the first.
  struct Tile {
    const CodeMap& map;
    std::uint32_t first;
    int rows;
    Weights weights;
  };

  /// It clears the diagonal, and with `lower` all that lies above it.
  void divideColumns(std::vector<float>& matrix, std::span<const float> by, bool lower) const {
    tbb::parallel_for(0, size_, [&](int i) {
      float* row = matrix.data() + std::int64_t{i} * size_;
      for (int j = 0; j < size_; ++j) row[j] = j == i || (lower && j > i) ? 0 : row[j] / by[j];
    });
  }

  Losses sweepTile(const Tile& tile) const {
    std::vector<float> feedback(tile.weights.count);
    Losses losses = pass(tile, feedback, false);
    std::vector<float> errors(descents_ > 0 ? feedback.size() : 0);
    for (int descent = 0; descent < descents_; ++descent) {
      for (std::uint32_t i = 0; i < errors.size(); ++i) {
        const std::uint32_t place = i - i % size_ + order_.columns[i % size_];
        errors[i] = weightAt(tile.weights.data, tile.weights.type, place) -
                    tile.map.decoded(tile.map.at(tile.first + place));
      }
      gemm_(CblasRowMajor, CblasNoTrans, CblasNoTrans, tile.rows, size_, size_, 1, errors.data(),
            size_, descent_.shares.data(), size_, 0, feedback.data(), size_);
      losses += pass(tile, feedback, true);
    }
    return losses;
  }

  /// A descent passes on the change of each error, and gives the change of the loss.
  Losses pass(const Tile& tile, std::vector<float>& feedback, bool descends) const {
    const Coupling& coupling = descends ? descent_ : feedback_;
    std::vector<float> changes(std::size_t{kTileRows} * kBatch);
    Losses losses;
    for (int end = size_; end > 0; end -= kBatch) {
      const int begin = std::max(0, end - kBatch);
      for (int row = 0; row < tile.rows; ++row) {
        losses += passBatch(tile, row, {begin, end}, feedback.data() + std::int64_t{row} * size_,
                            descends, changes.data() + std::int64_t{row} * kBatch);
      }
      if (begin == 0) break;
      gemm_(CblasRowMajor, CblasNoTrans, CblasNoTrans, tile.rows, begin, kBatch, 1, changes.data(),
            kBatch, coupling.shares.data() + std::int64_t{begin} * size_, size_, 1, feedback.data(),
            size_);
    }
    return losses;
  }

  Losses passBatch(const Tile& tile, int row, Range batch, const float* feedback, bool descends,
                   float* changes) const {
    const Coupling& coupling = descends ? descent_ : feedback_;
    const CodeMap& map = tile.map;
    const auto flip = [](std::byte* byte, std::uint32_t bits) {
      *byte ^= static_cast<std::byte>(bits);
    };
    std::array<float, kBatch> added{};
    Losses losses;
    for (std::int64_t j = batch.end - 1; j >= batch.begin; --j) {
      const std::uint32_t place = row * size_ + order_.columns[j];
      const float weight = weightAt(tile.weights.data, tile.weights.type, place);
      const StoredWeight stored = map.at(tile.first + place);
      const float target = weight + (feedback[j] + added[j - batch.begin]);
      const Coded coded = codeOf(map.codec, map.book, stored.normalize(target));
      map.change(stored, storedCode(map.codec, map.book, coded.rank), flip);

      const float old = map.decoded(stored);
      const float value = stored.decode(coded.level);
      losses +=
          lossesOf(weight, target, old, value, order_.diagonal[j], coupling.costs[j], descends);
      const float change = changes[j - batch.begin] = (descends ? old : weight) - value;
      const float* shares = coupling.shares.data() + j * size_ + batch.begin;
      for (int i = 0; i < j - batch.begin; i += kStride) {
        for (int k = i; k < i + kStride; ++k) added[k] += change * shares[k];
      }
    }
    return losses;
  }

  decltype(&cblas_sgemm) gemm_ = openBlas().require<decltype(cblas_sgemm)>("cblas_sgemm");
  Cholesky* cholesky_ = openBlas().require<Cholesky>("spotrf_");
  int size_ = 0;
  int descents_ = 0;
  ColumnOrder order_;
  Coupling feedback_;
  Coupling descent_;
};

}  // namespace

std::unique_ptr<FeedbackSolver> makeCpuSolver() { return std::make_unique<CpuSolver>(); }

}  // namespace quantscope
