#include "kernels/families/trellis/coded_matrix.h"

#include <algorithm>
#include <cstring>

namespace quantscope::trellis {
namespace {

template <typename Item>
std::vector<Item> itemsOf(const ItemReader& items, int plane) {
  std::vector<Item> all(items.layout.planes()[plane].bytes / sizeof(Item));
  std::memcpy(all.data(), items.planes[plane], all.size() * sizeof(Item));
  return all;
}

std::vector<float> scalesOf(const ItemReader& items, int plane) {
  std::vector<float> scales;
  for (const auto half : itemsOf<std::uint16_t>(items, plane)) scales.push_back(halfToFloat(half));
  return scales;
}

void writeScales(std::span<const float> scales, std::byte* plane) {
  std::vector<std::uint16_t> halves;
  for (const float scale : scales) halves.push_back(static_cast<std::uint16_t>(floatToHalf(scale)));
  std::ranges::copy(std::as_bytes(std::span(halves)), plane);
}

template <std::uint32_t kHash>
const std::vector<float>& codebookOf() {
  static const std::vector<float> kValues = [] {
    std::vector<float> values(kStates);
    for (int state = 0; state < kStates; ++state) values[state] = valueOf(kHash, state);
    return values;
  }();
  return kValues;
}

const std::vector<float>& codebookOf(std::uint32_t multiplier) {
  if (multiplier == kMcg) return codebookOf<kMcg>();
  return multiplier == k3Inst ? codebookOf<k3Inst>() : codebookOf<kMul1>();
}

}  // namespace

CodedMatrix CodedMatrix::read(const ItemReader& items) {
  CodedMatrix coded{items.layout.matrix(), items.layout.scheme().type->bits};
  coded.scales.inputs = scalesOf(items, kInputScales);
  coded.scales.outputs = scalesOf(items, kOutputScales);
  coded.rings = itemsOf<std::uint32_t>(items, kRings);
  coded.multiplier = itemsOf<std::uint32_t>(items, kMultiplier).front();
  return coded;
}

void CodedMatrix::write(std::span<std::byte* const> planes) const {
  std::ranges::copy(std::as_bytes(std::span(rings)), planes[kRings]);
  writeScales(scales.inputs, planes[kInputScales]);
  writeScales(scales.outputs, planes[kOutputScales]);
  std::memcpy(planes[kMultiplier], &multiplier, sizeof multiplier);
}

void CodedMatrix::decode(float* weights) const {
  const Matrix padded = paddedOf(matrix);
  const std::vector<float>& codebook = codebookOf(multiplier);
  forEachSquare(padded, [&](Square& square, Corner corner) {
    for (int top = 0; top < kRotation; top += kSide) {
      for (int left = 0; left < kRotation; left += kSide) {
        const auto ring = ringOf(tileOf(padded, corner.row + top, corner.column + left));
        for (int position = 0; position < kPositions; ++position) {
          const Place place = placeOf(position);
          square[top + place.output][left + place.input] =
              codebook[stateAt(ring.data(), bits, position)];
        }
      }
    }
    rotate(square);
    writeWeights(square, matrix, scales, corner, weights);
  });
}

}  // namespace quantscope::trellis
