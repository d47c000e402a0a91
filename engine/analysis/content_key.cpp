#include "engine/analysis/content_key.h"

#define XXH_INLINE_ALL
#include <tbb/parallel_for.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

namespace quantscope {
namespace {

template <class Values>
ContentKey digestOf(const Values& values) {
  const XXH128_hash_t hash = XXH3_128bits(std::data(values), std::span(values).size_bytes());
  return {hash.low64, hash.high64};
}

template <class... Values>
ContentKey chained(ContentKey key, const Values&... values) {
  return digestOf(std::array<ContentKey, sizeof...(values) + 1>{key, digestOf(values)...});
}

}  // namespace

ContentKey keyOfWeights(ContentKey key, const Weights& weights) {
  constexpr std::int64_t kPieceWeights = std::int64_t{1} << 17;
  std::vector<ContentKey> pieces(ceilDiv(weights.count, kPieceWeights));
  tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t i) {
    const auto first = static_cast<std::int64_t>(i) * kPieceWeights;
    const Weights piece = weights.slice(first, std::min(kPieceWeights, weights.count - first));
    pieces[i] = digestOf(
        std::span(static_cast<const std::byte*>(piece.data), piece.count * bytesOf(piece.type)));
  });
  return chained(key, std::array{weights.type}, pieces);
}

ContentKey keyOfBytes(ContentKey key, std::span<const std::byte> bytes) {
  return chained(key, bytes);
}

ContentKey keyOfResult(ContentKey key, const Fit& fit, const Calibration* calibration,
                       bool storesDecoded) {
  key = chained(key, toString(fit.scheme), fit.scheme.codebook, fit.levels,
                std::array{fit.minimum, fit.maximum, fit.perUnit, fit.factor},
                std::array{fit.matrix.rows, fit.matrix.columns}, std::array{storesDecoded});
  if (fit.importance) key = chained(key, *fit.importance);
  if (!calibration) return key;
  const Calibration& known = *calibration;
  return chained(key, known.importance, known.fisher, known.shares, known.samples,
                 std::array{known.inputsFirst},
                 std::array{known.outputs, known.inputs, known.sampleTokens},
                 std::array{known.activations ? known.activations->id() : 0});
}

}  // namespace quantscope
