#include "kernels/families/trellis/trellis.h"

#include <numeric>

#include "kernels/families/trellis/encoder.h"
#include "kernels/fit.h"

namespace quantscope {
namespace trellis {
namespace {

/// Far less than the truth. It makes a call last about half a second, in which a GPU gets going.
int cost(const Scheme& /*scheme*/) { return 512; }

void fitInputScales(Fit& fit, const TensorPasses& passes) {
  constexpr std::int64_t kChunkWeights = 1 << 21;
  if (fit.matrix.size() == 0) return;
  std::vector<float> onHost;
  ColumnEnergies energies(fit.matrix.columns);
  const Layout layout(fit.scheme, fit.matrix);
  for (const Chunk& chunk : layout.chunks({0, fit.matrix.size()}, kChunkWeights)) {
    const Weights weights = passes.read(chunk);
    onHost.resize(weights.count);
    passes.backend.copy(onHost.data(), weights.data, weights.count * bytesOf(weights.type));
    energies.add({onHost.data(), weights.type, weights.count});
  }
  std::span<const float> importance;
  if (fit.importance && std::ssize(*fit.importance) == fit.matrix.columns) {
    importance = *fit.importance;
  }
  fit.inputScales =
      std::make_shared<const std::vector<float>>(energies.inputScales(importance, Rounding::Plain));
}

void encode(const FloatChunk& chunk, ItemWriter& items) {
  Encoder encoder(chunk.fit, {chunk.firstWeight, items.layout.matrix()}, chunk.weights);
  std::vector<std::int64_t> tiles(paddedOf(items.layout.matrix()).size() / kPositions);
  std::iota(tiles.begin(), tiles.end(), 0);
  encoder.search(tiles, *chunk.tileSearch);
  encoder.coded().write(items.planes);
  items.statuses = encoder.statuses();
}

int positionAt(std::int64_t row, std::int64_t column) {
  return positionOf({static_cast<int>(column % kSide), static_cast<int>(row % kSide)});
}

std::vector<Reading> decode(const ItemReader& items, std::span<const std::int64_t> weights) {
  const CodedMatrix coded = CodedMatrix::read(items);
  const Matrix padded = paddedOf(coded.matrix);
  std::vector<float> decoded(coded.matrix.size());
  coded.decode(decoded.data());

  std::vector<Reading> readings;
  readings.reserve(weights.size());
  for (const std::int64_t weight : weights) {
    const std::int64_t row = weight / coded.matrix.columns;
    const std::int64_t column = weight % coded.matrix.columns;
    const std::uint32_t state = stateAt(coded.ringOf(tileOf(padded, row, column)).data(),
                                        coded.bits, positionAt(row, column));
    readings.push_back({.code = state % (1U << coded.bits),
                        .scale = coded.scales.outputs[row] * coded.scales.inputs[column],
                        .decoded = decoded[weight]});
  }
  return readings;
}

float itemValue(const Scheme& /*scheme*/, Role role, std::uint32_t bits) {
  const bool isScale = role == Role::Scale || role == Role::InputScale;
  return isScale ? halfToFloat(bits) : static_cast<float>(bits);
}

}  // namespace

std::string_view codebookNamed(std::uint32_t multiplier) {
  if (multiplier == kMul1) return "mul1";
  if (multiplier == kMcg) return "mcg";
  return multiplier == k3Inst ? "3inst" : "";
}

TileReading readTile(const ItemReader& items, std::int64_t weight) {
  const CodedMatrix coded = CodedMatrix::read(items);
  const std::int64_t row = weight / coded.matrix.columns;
  const std::int64_t column = weight % coded.matrix.columns;
  const auto ring = coded.ringOf(tileOf(paddedOf(coded.matrix), row, column));
  TileReading tile{.bits = coded.bits,
                   .codebook = codebookNamed(coded.multiplier),
                   .ring = {ring.begin(), ring.end()},
                   .position = positionAt(row, column),
                   .inputScale = coded.scales.inputs[column],
                   .outputScale = coded.scales.outputs[row]};
  for (int position = 0; position < kPositions; ++position) {
    const std::uint32_t state = stateAt(ring.data(), coded.bits, position);
    const Place place = placeOf(position);
    tile.steps[position] = {state, valueOf(coded.multiplier, state), place.output, place.input};
  }
  return tile;
}

}  // namespace trellis

constexpr SchemeFamily kTrellises = {.records = trellis::records,
                                     .cost = trellis::cost,
                                     .fit = trellis::fitInputScales,
                                     .encode = trellis::encode,
                                     .decode = trellis::decode,
                                     .valueOf = trellis::itemValue};

}  // namespace quantscope
