#include "app/cli/code_listing.h"

#include <fmt/core.h>

#include <set>

#include "app/cli/console.h"
#include "engine/inspect/shared_codes.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope::cli {
namespace {

void printGridRows(PackedTensor& tensor) {
  const Layout& layout = tensor.layout();
  const LatticeKind kind = latticeKindOf(layout.scheme());
  const LatticeType type = latticeTypeOf(kind);
  const auto printLine = [&](auto weights, auto row, auto values, auto sub, auto scale) {
    print(fmt::format("{:<17}  {:>8}  {:<{}}  {:>9}  {:>12}\n", weights, row, values,
                      4 * type.rowLength + (type.isSigned() ? 0 : 8), sub, scale));
  };
  print(fmt::format("\nGrid rows: weight = {} × sub-scale × scale\n",
                    type.isSigned() ? "signed value" : "(value + shift)"));
  printLine("Weights", "Grid row", type.isSigned() ? "Signed values" : "Values, and shift",
            "Sub-scale", "Scale");
  for (std::int64_t block = tensor.blocks().begin; block < tensor.blocks().end; ++block) {
    const std::vector<std::byte> record = recordAt(layout, block, tensor.lookup()).value();
    for (int first = 0; first < kLatticeBlock; first += type.rowLength) {
      const LatticeWeight parts = latticeWeightOf(kind, record.data(), first);
      std::string values;
      for (int j = first % kLatticeGroup; const int value : parts.rowValues) {
        values += fmt::format("{:>3} ", (parts.signs.value_or(0) >> j++ & 1) != 0 ? -value : value);
      }
      if (!parts.signs) values += fmt::format("{:>+8}", parts.shift);
      const std::int64_t weight = block * kLatticeBlock + first;
      printLine(fmt::format("{}-{}", weight, weight + type.rowLength - 1), parts.row, values,
                parts.multiple, fmt::format("{:.6g}", parts.blockScale));
    }
  }
}

void printRing(std::span<const RingStep> ring, int bits) {
  // Each window stands further right by the bits that it has slid, as long as they fit the line.
  const int stair = std::max(2, 16 / bits);
  const int width = trellis::kStateBits + (stair - 1) * bits;
  print(
      fmt::format("\nStates of the tile from [{}, {}] of the rotated matrix\nStep  {:<{}}  State  "
                  "{:>9}  Place\n",
                  ring.front().row, ring.front().column, "Window", width, "Value"));
  for (int position = 0; const RingStep& step : ring) {
    const std::string window = std::string(static_cast<std::size_t>(position % stair) * bits, ' ') +
                               fmt::format("{:016b}", step.state);
    print(fmt::format("{:>4}  {:<{}}   {:04x}  {:>9.5f}  [{}, {}]\n", position++, window, width,
                      step.state, step.value, step.row, step.column));
  }
}

void printStates(PackedTensor& tensor) {
  const Layout& layout = tensor.layout();
  std::set<std::int64_t> printed;  // The blocks of a tile share its ring.
  for (std::int64_t block = tensor.blocks().begin; block < tensor.blocks().end; ++block) {
    if (!printed.insert(layout.recordOf(trellis::kRings, block).begin).second) continue;
    printRing(ringAt(layout, layout.weightsOf(block).begin, tensor.lookup()).value(),
              layout.scheme().type->bits);
  }
}

}  // namespace

void printSharedCodes(PackedTensor& tensor) {
  if (isLattice(tensor.layout().scheme())) printGridRows(tensor);
  if (isTrellis(tensor.layout().scheme())) printStates(tensor);
}

}  // namespace quantscope::cli
