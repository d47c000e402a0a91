#include "engine/analysis/stored_bit.h"

#include <algorithm>

#include "kernels/schemes/family.h"

namespace quantscope {
namespace {

std::vector<BitRun> runsOf(const Layout& layout, const StoredBit& bit) {
  if (layout.fields()[bit.field].role == Role::Level) return {*levelBitsOf(layout, bit.item)};
  std::vector<BitRun> runs = layout.bitsOf(bit.weights.begin);
  std::erase_if(runs, [&](const BitRun& run) { return run.field != bit.field; });
  return runs;
}

}  // namespace

StoredBit storedBitAt(const Layout& layout, int plane, std::int64_t bit) {
  StoredBit stored{layout.ownerOf(plane, bit)};
  if (stored.field < 0) return stored;
  const Field& field = layout.fields()[stored.field];
  const std::int64_t position = stored.weights.begin - layout.weightsOf(stored.block).begin;
  stored.item = field.role == Role::Level ? bit / field.bits : position / field.weightsPerItem;
  return stored;
}

bool appliesTo(const Layout& layout, const BitOwner& owner, std::int64_t weight) {
  if (weight < owner.weights.begin) return false;
  const std::int64_t columns = layout.matrix().columns;
  const std::int64_t below = std::min((weight - owner.weights.begin) / columns, owner.rows - 1);
  return owner.weights.contains(weight - below * columns);
}

std::int64_t lastWeightOf(const Layout& layout, const BitOwner& owner) {
  return owner.weights.end - 1 + (owner.rows - 1) * layout.matrix().columns;
}

const Plane& planeOf(const Layout& layout, const Field& field) {
  return layout.planes()[field.parts.front().plane];
}

std::optional<BitRun> levelBitsOf(const Layout& layout, std::int64_t code) {
  const Field* levels = layout.fieldWith(Role::Level);
  if (!levels) return std::nullopt;
  return BitRun{static_cast<int>(levels - layout.fields().data()), levels->parts.front().plane,
                code * levels->bits, levels->bits};
}

std::optional<float> storedValue(const Layout& layout, const StoredBit& bit,
                                 const ByteLookup& byteAt) {
  if (bit.field < 0) return std::nullopt;
  std::uint32_t bits = 0;
  for (const BitRun& run : runsOf(layout, bit)) {
    for (int i = 0; i < run.width; ++i) {
      const std::int64_t at = run.firstBit + i;
      const std::optional<std::uint8_t> byte = byteAt(run.plane, at / 8);
      if (!byte) return std::nullopt;
      bits |= ((*byte >> (at % 8)) & 1U) << (run.shift + i);
    }
  }
  return familyOf(layout.scheme()).valueOf(layout.scheme(), layout.fields()[bit.field].role, bits);
}

}  // namespace quantscope
