#include "engine/inspect/scan.h"

#include <vector>

#include "engine/analysis/stored_bit.h"
#include "engine/model/load_weights.h"

namespace quantscope {

Matrix shownMatrix(const TensorInfo& tensor) {
  static const SchemeType kNatural{.rowRule = RowRule::Natural};
  return matrixOf({.type = &kNatural}, tensor.shape, tensor.hasFiltersFirst());
}

void scanWeights(const PreparedModel& model, std::size_t tensor, Range weights, Task& task,
                 const FloatSink& sink) {
  constexpr std::int64_t kStep = std::int64_t{1} << 18;
  const DataType type = model.tensors().at(tensor).type;
  std::vector<float> values;
  for (std::int64_t first = weights.begin; first < weights.end; first += kStep) {
    const Range part{first, std::min(first + kStep, weights.end)};
    values.resize(part.size());
    readAs(DataType::F32, model, tensor, part, reinterpret_cast<std::byte*>(values.data()));
    sink(part, values);
    task.advance(part.size() * bytesOf(type));
  }
}

Blocks::Blocks(const Layout& layout, std::int64_t longest)
    : rowLength_(layout.matrix().columns),
      blockSize_(weightsPerScale(layout) > 0 ? layout.blockSize() : rowLength_),
      longest_(longest) {}

Range Blocks::around(std::int64_t weight) const {
  const std::int64_t column = weight % rowLength_;
  const std::int64_t inBlock = column % blockSize_;
  const std::int64_t begin = weight - inBlock % longest_;
  return {begin, std::min({begin + longest_, weight - inBlock + blockSize_,
                           weight - column + rowLength_})};
}

std::int64_t weightsPerScale(const Layout& layout) {
  if (layout.fieldWith(Role::InputScale)) return 1;
  if (const Field* subScale = layout.fieldWith(Role::SubScale)) return subScale->weightsPerItem;
  const Field* scale = layout.fieldWith(Role::Scale);
  return scale ? scale->weightsPerItem : 0;
}

}  // namespace quantscope
