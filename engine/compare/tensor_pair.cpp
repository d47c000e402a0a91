#include "engine/compare/tensor_pair.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>

#include "engine/analysis/meters/error_accumulator.h"
#include "engine/compare/foreign_scheme.h"
#include "engine/io/memory_source.h"
#include "engine/model/packed_tensor.h"
#include "engine/model/stored_values.h"
#include "engine/text.h"
#include "kernels/comparison.h"

namespace quantscope {
namespace {

/// One thread's work at a go, which stays in its cache.
constexpr std::int64_t kPieceWeights = std::int64_t{1} << 17;
constexpr std::size_t kPiecesAtOnce = 64;

/// Even two bits keep a cosine of about 0.9, while unrelated weights have one near zero.
constexpr double kLeastLikeness = 0.5;

bool isPlain(const TensorInfo& tensor) { return !tensor.packed && !tensor.dequantized; }

Scheme schemeOf(const TensorInfo& tensor) {
  if (tensor.packed) return tensor.packed->scheme;
  if (isPlain(tensor) && tensor.type == DataType::F32) return parseScheme("f32");
  if (isPlain(tensor) && tensor.type == DataType::F16) return parseScheme("f16");
  if (isPlain(tensor) && tensor.type == DataType::BF16) return parseScheme("bf16");
  return foreignScheme(tensor.typeName);
}

struct Piece {
  Difference difference;
  std::vector<float> originals;
  std::vector<float> decoded;
};

/// The pieces are merged in order, so the sums do not depend on the threads.
Difference differenceBetween(const TensorPair& pair, const Layout& layout,
                             ErrorAccumulator* calibrated, Task& task) {
  const std::vector<Chunk> chunks = layout.chunks({0, layout.matrix().size()}, kPieceWeights);
  Difference whole;
  for (std::size_t first = 0; first < chunks.size(); first += kPiecesAtOnce) {
    std::vector<Piece> pieces(std::min(kPiecesAtOnce, chunks.size() - first));
    tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t i) {
      const Chunk& chunk = chunks[first + i];
      Piece piece{
          {}, floatsOf(pair.original, chunk.weights()), floatsOf(pair.other, chunk.weights())};
      piece.difference = differenceOf(piece.originals, piece.decoded, chunk.firstWeight);
      if (pair.other.info.packed) {
        std::vector<std::vector<std::byte>> bytes;
        countStored({layout.scheme(), chunk, readChunk(layout, pair.other.planes, chunk, bytes)},
                    piece.difference.statistics);
      }
      pieces[i] = calibrated ? std::move(piece) : Piece{std::move(piece.difference)};
    });
    for (const Piece& piece : pieces) {
      whole.merge(piece.difference);
      if (calibrated) calibrated->add(piece.originals, piece.decoded);
      task.advance(piece.difference.profile.count * bytesOf(pair.original.info.type));
    }
  }
  return whole;
}

std::vector<std::string> warningsOf(const TensorInfo& original, const Difference& difference) {
  std::vector<std::string> warnings;
  if (const std::int64_t count = difference.incomparable; count > 0) {
    warnings.push_back(fmt::format(
        "{} {} NaN or infinite in one file and not the same in the other. The figures "
        "leave {} out.",
        formatCount(count, "value"), count == 1 ? "is" : "are", count == 1 ? "it" : "them"));
  }
  if (const double cosine = difference.statistics.cosineSimilarity(); cosine < kLeastLikeness) {
    warnings.push_back(
        fmt::format("The two hardly resemble each other (cosine {:.2f}): they may be of different "
                    "models, or in a different order.",
                    cosine));
  }
  if (original.dequantized && difference.statistics.errorSquares > 0) {
    warnings.push_back(fmt::format(
        "The original is itself quantized, as {}: the error is relative to rounded weights.",
        original.typeName));
  }
  return warnings;
}

}  // namespace

Assignment TensorPair::assignment() const {
  const TensorInfo& info = other.info;
  Assignment stored{.bytes = info.storedBytes};
  if (!isFloating(info.type) || info.elements() == 0) {
    stored.reason = info.elements() == 0 ? "empty" : "not floating point";
    return stored;
  }
  if (isConstant) {
    stored.reason = "a constant of the graph";
    return stored;
  }
  stored.scheme = schemeOf(info);
  stored.matrix =
      info.packed ? info.packed->matrix : matrixOf(*stored.scheme, info.shape, info.channelsFirst);
  if (isForeign(*stored.scheme)) stored.reason = "its bytes are shown decoded, as float32";
  return stored;
}

std::vector<Extent> TensorPair::planes() const {
  const OptionalScheme scheme = assignment().scheme;
  if (!scheme || other.info.packed) return other.planes;
  if (!isForeign(*scheme)) return {other.values};
  return {computed<float>(other.info.elements(), [tensor = other](std::int64_t first, auto out) {
    std::ranges::copy(floatsOf(tensor, {first, first + std::ssize(out)}), out.begin());
  })};
}

TensorResult TensorPair::measure(Task& task) const {
  TensorResult result{.assignment = assignment()};
  if (const std::int64_t weights = original.info.elements(); weights > 0) {
    result.bitsPerWeight =
        8 * static_cast<double>(result.assignment.bytes) / static_cast<double>(weights);
  }
  if (!result.assignment.scheme) {
    if (isFloating(original.info.type)) result.profile = std::make_shared<Profile>();
    // A constant in a narrower type has other bytes for the same purpose.
    const bool isNarrowed = isConstant && original.info.type != other.info.type;
    if (!isNarrowed && !haveSameBytes(original.values, other.values, task)) {
      result.warnings = {"Its values differ between the two files."};
    }
    task.advance(original.values.size);
    return result;
  }

  std::optional<ErrorAccumulator> calibrated;
  if (calibration) calibrated.emplace(*calibration, isHead);
  Difference difference =
      differenceBetween(*this, Layout(*result.assignment.scheme, result.assignment.matrix),
                        calibrated ? &*calibrated : nullptr, task);
  result.warnings = warningsOf(original.info, difference);
  const bool allFinite = difference.statistics.count == difference.profile.count;
  const bool same = difference.statistics.errorSquares == 0 && difference.incomparable == 0;
  result.profile = std::make_shared<Profile>(std::move(difference.profile));

  // Norms that were only carried along would otherwise raise the model's SQNR.
  if (difference.statistics.count == 0 || (same && isPlain(other.info))) {
    result.assignment = {
        .bytes = result.assignment.bytes,
        .reason = same ? "the same values, as " + other.info.typeName : "no finite values"};
    return result;
  }
  result.statistics = std::move(difference.statistics);
  if (calibrated && allFinite) calibrated->finish(result);
  return result;
}

}  // namespace quantscope
