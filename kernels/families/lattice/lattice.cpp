#include "kernels/families/lattice/lattice.h"

#include "kernels/families/lattice/grids.h"
#include "kernels/families/lattice/search.h"

namespace quantscope {
namespace {

Part partAt(const BitPlace& place, int items, int shift = 0) {
  std::vector<Stride> strides = {{4, place.step}, {items / 4, place.stepOfFour}};
  if (place.stepOfFour == 4 * place.step) strides = {{items, place.step}};
  return {0, place.first, place.width, shift, std::move(strides)};
}

Field fieldAt(std::string_view name, Role role, const BitPlace& place, int weightsPerItem) {
  return {name, role, place.width, weightsPerItem, {partAt(place, kLatticeBlock / weightsPerItem)}};
}

Field blockScaleField(const BitPlace& nibbles) {
  Field field{"scale", Role::Scale, 16, kLatticeBlock};
  const int width = nibbles.step == nibbles.width ? field.bits : nibbles.width;
  for (int shift = 0; shift < field.bits; shift += width) {
    field.parts.push_back({0, nibbles.bitOf(shift / nibbles.width), width, shift});
  }
  return field;
}

BlockRecords latticeRecords(const Scheme& scheme, std::int64_t /*blockSize*/) {
  const LatticeType type = latticeTypeOf(latticeKindOf(scheme));
  Field rows = fieldAt("grid row", Role::Code, type.rows, type.rowLength);
  if (type.highRows.width > 0) {
    rows.parts.push_back(partAt(type.highRows, kLatticeBlock / type.rowLength, type.rows.width));
    rows.bits += type.highRows.width;
  }
  BlockRecords records{.codeCount = type.rowCount()};
  records.planes.push_back({.name = "blocks", .recordBytes = type.recordBytes});
  records.fields.push_back(std::move(rows));
  records.fields.push_back(type.isSigned()
                               ? fieldAt("signs", Role::Signs, type.signs, kLatticeGroup)
                               : fieldAt("shift", Role::Shift, type.shifts, type.shiftSpan));
  records.fields.push_back(blockScaleField(type.scaleNibbles));
  records.fields.push_back(fieldAt("sub-scale", Role::SubScale, type.subScales, type.span));
  return records;
}

int latticeCost(const Scheme& /*scheme*/) { return 128; }

void encodeLattice(const FloatChunk& chunk, ItemWriter& items) {
  withKind(latticeKindOf(chunk.fit.scheme), [&](auto kind) {
    const PlainScanner<kind()> scanner{latticeGridOf(kind)};
    for (std::int64_t block = 0; block < items.layout.blockCount(); ++block) {
      const std::int64_t first = block * kLatticeBlock;
      const ScaleStatus status =
          encodeLatticeBlock<kind()>(scanner, &chunk.weights[first], &chunk.importances[first],
                                     items.planes[0] + items.layout.recordOf(0, block).begin);
      items.statuses.insert(items.statuses.end(), latticeTypeOf(kind).spans(), status);
    }
  });
}

const std::byte* recordHolding(const ItemReader& items, std::int64_t weight) {
  return items.planes[0] + weight / kLatticeBlock * items.layout.planes()[0].recordBytes;
}

std::vector<Reading> decodeLattice(const ItemReader& items, std::span<const std::int64_t> weights) {
  const LatticeKind kind = latticeKindOf(items.layout.scheme());
  const LatticeType type = latticeTypeOf(kind);
  std::vector<Reading> readings;
  std::int64_t known = -1;
  GroupCode code;
  float scale = 0;
  float values[kLatticeGroup] = {};
  for (const std::int64_t weight : weights) {
    if (weight / kLatticeGroup != known) {
      known = weight / kLatticeGroup;
      const auto group = static_cast<int>(weight % kLatticeBlock / kLatticeGroup);
      code = storedGroup(type, recordHolding(items, weight), group);
      scale = storedSpanScale(type, recordHolding(items, weight), group);
      decodeGroup(type, latticeGridOf(kind), code, scale, values);
    }
    const std::int64_t j = weight % kLatticeGroup;
    readings.push_back(
        {.code = code.rows[j / type.rowLength], .scale = scale, .decoded = values[j]});
  }
  return readings;
}

float latticeItemValue(const Scheme& scheme, Role role, std::uint32_t bits) {
  const LatticeType type = latticeTypeOf(latticeKindOf(scheme));
  if (role == Role::Scale) return halfToFloat(bits);
  if (role == Role::SubScale) return type.multiple(static_cast<int>(bits));
  return role == Role::Shift ? type.shift(bits) : static_cast<float>(bits);
}

}  // namespace

constexpr SchemeFamily kLattices = {.records = latticeRecords,
                                    .cost = latticeCost,
                                    .encode = encodeLattice,
                                    .decode = decodeLattice,
                                    .valueOf = latticeItemValue};

const std::uint16_t* latticeGridOf(LatticeKind kind) {
  return withKind(kind, [](auto known) -> const std::uint16_t* { return kGridOf<known()>.rows; });
}

std::vector<int> gridRowOf(LatticeKind kind, int row) {
  const LatticeType type = latticeTypeOf(kind);
  float values[kLatticeGroup];
  gridValuesOf(type, latticeGridOf(kind), {{static_cast<std::uint16_t>(row)}}, values);
  return {values, values + type.rowLength};
}

LatticeWeight latticeWeightOf(LatticeKind kind, const std::byte* record, int weight) {
  const LatticeType type = latticeTypeOf(kind);
  const int group = weight / kLatticeGroup;
  const int j = weight % kLatticeGroup;
  const GroupCode code = storedGroup(type, record, group);
  const int row = code.rows[j / type.rowLength];
  const int subScale = storedSubScale(type, record, group);
  float values[kLatticeGroup];
  decodeGroup(type, latticeGridOf(kind), code, storedSpanScale(type, record, group), values);
  return {.row = row,
          .rowValues = gridRowOf(kind, row),
          .position = j % type.rowLength,
          .signs = type.isSigned() ? std::optional(code.signs) : std::nullopt,
          .negative = (code.signs >> j & 1) != 0,
          .signIsImplied = type.hasParity() && j == type.signs.width,
          .shift = type.shift(code.shift),
          .subScale = subScale,
          .multiple = type.multiple(subScale),
          .blockScale = storedBlockScale(type, record),
          .decoded = values[j]};
}

LatticeWeight latticeWeightOf(const ItemReader& items, std::int64_t weight) {
  return latticeWeightOf(latticeKindOf(items.layout.scheme()), recordHolding(items, weight),
                         static_cast<int>(weight % kLatticeBlock));
}

}  // namespace quantscope
