#pragma once

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "kernels/feedback/code_map.h"

namespace quantscope {

/// FeedbackSolver::read on a CPU. `decode(weight, codeUse)` gives the value of a weight of the
/// matrix, and counts its code.
template <typename Decode>
CodeCensus takeCensus(const CodedWeights& coded, int codeCount, FloatType stored,
                      const Readout& readout, const Decode& decode) {
  float* decoded = readout.decoded;
  float* errors = readout.errors;
  constexpr std::int64_t kPiece = 1 << 16;
  const CodeCensus empty{std::vector<std::int64_t>(codeCount), 0, coded.first};
  std::vector<CodeCensus> pieces(ceilDiv(coded.weights.count, kPiece), empty);
  tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t piece) {
    CodeCensus& census = pieces[piece];
    const auto first = static_cast<std::int64_t>(piece) * kPiece;
    for (std::int64_t i = first; i < std::min(first + kPiece, coded.weights.count); ++i) {
      decoded[i] =
          roundedTo(stored, decode(static_cast<std::uint32_t>(coded.first + i), census.codeUse));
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

}  // namespace quantscope
