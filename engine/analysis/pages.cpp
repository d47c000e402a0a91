#include "engine/analysis/pages.h"

#include <algorithm>
#include <stdexcept>

#include "engine/analysis/trellis_preview.h"
#include "engine/model/act_order.h"
#include "engine/model/load_weights.h"

namespace quantscope {

std::shared_ptr<const Layout> exportedLayout(const TensorInfo& tensor,
                                             const Assignment& assignment) {
  if (assignment.scheme) return std::make_shared<Layout>(*assignment.scheme, assignment.matrix);
  if (tensor.packed) return std::make_shared<Layout>(tensor.packed->scheme, tensor.packed->matrix);
  if (const auto& sorted = tensor.actOrder)
    return std::make_shared<Layout>(sorted->scheme, sorted->matrix);
  return nullptr;
}

std::shared_ptr<const Layout> requireLayout(const Model& model, const TensorResult& result) {
  const TensorInfo& tensor = model.tensors().at(result.tensor);
  auto layout = exportedLayout(tensor, result.assignment);
  if (!layout) throw std::invalid_argument(tensor.name + " is kept, so it has no packed bytes");
  return layout;
}

Range intersection(Range range, Range bounds) {
  const std::int64_t begin = std::clamp(range.begin, bounds.begin, bounds.end);
  return {begin, std::clamp(range.end, begin, bounds.end)};
}

PackedChunk::PackedChunk(const PackedSource& source, const PackedSource::Access& access,
                         const Chunk& chunk) {
  access.task.advance(0);
  const FloatType type = loadedType(access.model.tensors()[access.result.tensor].type);
  loaded_.resize(chunk.matrix.size() * bytesOf(type));
  loadWeights(access.model, access.result.tensor, chunk.weights(), loaded_.data());
  weights_ = {loaded_.data(), type, chunk.matrix.size()};
  for (int plane = 0; plane < std::ssize(access.layout.planes()); ++plane) {
    planes_.push_back(storage_.emplace_back(access.layout.bytesOf(plane, chunk)).data());
  }
  source.readChunk(access, chunk, [this] { return weights_; }, planes_);
}

BytePage readBytePage(Backend& backend, const PreparedModel& model, const TensorResult& result,
                      int plane, Range bytes, Task& task) {
  BytePage page{result.tensor, requireLayout(model, result), plane};
  const Layout& layout = *page.layout;
  if (plane < 0 || plane >= std::ssize(layout.planes())) {
    throw std::invalid_argument(toString(layout.scheme()) + " has no plane " +
                                std::to_string(plane));
  }
  page.range = intersection(bytes, {0, layout.planes()[plane].bytes});
  page.bytes.resize(page.range.size());
  if (page.range.empty()) return page;
  result.packed->readPlane({model, result, layout, backend, task}, plane, page.range.begin,
                           page.bytes);
  return page;
}

WeightPage readWeightPage(Backend& backend, const PreparedModel& model, const TensorResult& result,
                          Range weights, Task& task) {
  const std::shared_ptr<const Layout> layout = requireLayout(model, result);
  WeightPage page{result.tensor, intersection(weights, {0, layout->matrix().size()})};
  if (page.range.empty()) return page;
  page.originals.resize(page.range.size());

  for (const Chunk& chunk : layout->chunks(page.range, PackedChunk::kWeights)) {
    const Range wanted = intersection(chunk.weights(), page.range);
    if (wanted.empty()) continue;
    const PackedChunk packed(*narrowedTo(result.packed, wanted),
                             {model, result, *layout, backend, task}, chunk);
    widen(packed.weights().slice(wanted.begin - chunk.firstWeight, wanted.size()),
          page.originals.data() + (wanted.begin - page.range.begin));
    const std::vector<Reading> readings =
        readWeights(layout->scheme(), chunk, packed.planes(), wanted);
    page.readings.insert(page.readings.end(), readings.begin(), readings.end());
  }
  if (!result.assignment.scheme && model.tensors()[result.tensor].actOrder) {
    // The originals were loaded in the tensor's order, and are what these bytes decode to.
    std::ranges::transform(page.readings, page.originals.begin(), &Reading::decoded);
  }
  return page;
}

}  // namespace quantscope
