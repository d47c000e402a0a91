#include "engine/targets/folder/zero_point_arrays.h"

#include "engine/io/memory_source.h"
#include "engine/model/packed_words.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {

bool isPlainInteger(const Scheme& scheme) {
  return scheme.type->family == "Integer" || hasZeroPoints(scheme);
}

Scheme withoutFreeOffsets(const Scheme& scheme) {
  return scheme.has(Flag::Asymmetric) ? withZeroPoints(scheme) : scheme;
}

Assignment withPackedZeroPoints(Assignment assignment) {
  if (!assignment.scheme || !hasZeroPoints(*assignment.scheme)) return assignment;
  const std::int64_t blocks = Layout(*assignment.scheme, assignment.matrix).blockCount();
  assignment.bytes -= blocks - ceilDiv(blocks * assignment.scheme->type->bits, 8);
  return assignment;
}

Extent zeroPointsOf(const Layout& layout, std::span<const Extent> planes) {
  if (hasZeroPoints(layout.scheme())) return planes.back();
  const auto middle = static_cast<std::uint8_t>(layout.codeCount() / 2);
  return computed<std::uint8_t>(
      layout.blockCount(), [middle](std::int64_t, auto out) { std::ranges::fill(out, middle); });
}

Extent zeroPointWordsOf(const Layout& layout, std::span<const Extent> planes, int lowering) {
  auto zeroPoints = elementsOf<std::uint8_t>(zeroPointsOf(layout, planes), 0, layout.blockCount());
  for (std::uint8_t& zeroPoint : zeroPoints) zeroPoint -= lowering;
  return streamOfFields(transposedElements(inMemory(std::move(zeroPoints)), 1,
                                           {layout.matrix().rows, layout.blocksPerRow()}),
                        layout.scheme().type->bits);
}

}  // namespace quantscope
