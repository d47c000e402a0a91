#include "engine/inspect/blocks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/inspect/scan.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// Every value of the grid, with either sign or either shift.
std::vector<float> latticeLevelsOf(const Scheme& scheme) {
  const LatticeType type = latticeTypeOf(latticeKindOf(scheme));
  std::vector<float> levels;
  for (int rank = 0; rank < type.levels.count; ++rank) {
    const auto level = static_cast<float>(type.levels[rank]);
    levels.push_back(level + type.shift(0));
    levels.push_back(type.isSigned() ? -level : level + type.shift(1));
  }
  return levels;
}

}  // namespace

double BlockError::sqnrDb() const { return 10 * std::log10(weightSquares / errorSquares); }

double BlockError::crest() const {
  return peak > 0 ? peak / std::sqrt(weightSquares / static_cast<double>(weights.size())) : 0;
}

std::vector<BlockError> worstBlocksOf(Quantizer& quantizer, const ModelPointer& model,
                                      const TensorResult& result, std::size_t count, Task& task) {
  const Layout layout(result.assignment.scheme.value(), result.assignment.matrix);
  const Blocks blocks(layout);
  std::vector<BlockError> worst;
  BlockError current;
  const auto keepIfBad = [&] {
    const auto place = std::ranges::upper_bound(worst, current.errorSquares, std::greater(),
                                                &BlockError::errorSquares);
    if (current.errorSquares > 0 && std::cmp_less(place - worst.begin(), count)) {
      worst.insert(place, current);
    }
    if (worst.size() > count) worst.pop_back();
    current = {};
  };
  const auto add = [&](Range weights, std::span<const float> originals,
                       std::span<const float> decoded) {
    blocks.forEach(weights, [&](Range block, Range part) {
      current.weights = block;
      for (std::int64_t weight = part.begin; weight < part.end; ++weight) {
        const float original = originals[weight - weights.begin];
        const float error = std::abs(original - decoded[weight - weights.begin]);
        current.errorSquares += static_cast<double>(error) * error;
        current.weightSquares += static_cast<double>(original) * original;
        current.peak = std::max(current.peak, std::abs(original));
        if (error <= current.maxError) continue;
        current.maxError = error;
        current.maxErrorAt = weight;
      }
      if (part.end == block.end) keepIfBad();
    });
  };
  task.expect(model->tensors().at(result.tensor).readableBytes());
  quantizer.reconstruct(model, result, {0, layout.matrix().size()}, task, add);
  return worst;
}

std::optional<std::vector<float>> codeLevelsOf(const Layout& layout, const ByteLookup& byteAt) {
  if (weightsPerScale(layout) == 0) return std::vector<float>();
  if (isLattice(layout.scheme())) return latticeLevelsOf(layout.scheme());
  std::vector<float> stored;
  for (int code = 0; layout.fieldWith(Role::Level) && code < layout.codeCount(); ++code) {
    const BitRun run = *levelBitsOf(layout, code);
    const auto level = storedValue(layout, storedBitAt(layout, run.plane, run.firstBit), byteAt);
    if (!level) return std::nullopt;
    stored.push_back(*level);
  }
  return levelsByCode(layout.scheme(), stored);
}

std::optional<std::vector<StoredItem>> storedItemsOf(const Layout& layout, std::int64_t weight,
                                                     const ByteLookup& byteAt) {
  std::vector<StoredItem> items;
  for (const BitRun& run : layout.bitsOf(weight)) {
    auto item = std::ranges::find(items, run.field, &StoredItem::field);
    if (item == items.end()) item = items.insert(item, {.field = run.field});
    for (int bit = 0; bit < run.width; ++bit) {
      const auto byte = byteAt(run.plane, (run.firstBit + bit) / 8);
      if (!byte) return std::nullopt;
      item->bits |= ((*byte >> (run.firstBit + bit) % 8) & 1U) << (run.shift + bit);
    }
    if (run.shift != 0) continue;
    item->plane = run.plane;
    item->firstBit = run.firstBit;
  }
  for (StoredItem& item : items) {
    const auto value = storedValue(layout, storedBitAt(layout, item.plane, item.firstBit), byteAt);
    if (!value) return std::nullopt;
    item.value = *value;
  }
  return items;
}

}  // namespace quantscope
