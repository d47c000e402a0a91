#include "engine/readers/quantized/foreign_planes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/model/act_order.h"
#include "engine/model/packed_tensor.h"
#include "engine/model/packed_words.h"

namespace quantscope {
namespace {

/// `fields` are rows of a byte for each column.
Extent withColumns(const Extent& fields, std::vector<std::int32_t> order) {
  const auto fill = [fields, order = std::move(order)](std::int64_t first, auto out) {
    const std::int64_t length = std::ssize(order);
    std::vector<std::uint8_t> row;
    for (std::uint8_t& field : out) {
      const std::int64_t place = first % length;
      if (row.empty() || place == 0) row = elementsOf<std::uint8_t>(fields, first - place, length);
      field = row[order[place]];
      ++first;
    }
  };
  return computed<std::uint8_t>(fields.size, fill);
}

}  // namespace

std::optional<StoredTensor> packedAs(std::string_view scheme, TensorInfo info,
                                     const std::map<std::string_view, Extent>& planes,
                                     DataType originalType) {
  if (info.elements() == 0) return std::nullopt;
  PackedForm packed{.originalType = originalType};
  try {
    packed.scheme = parseScheme(scheme);
  } catch (const SchemeError&) {
    return std::nullopt;
  }
  if (!adaptToShape(packed.scheme, info.shape, false).reason.empty()) return std::nullopt;
  const Layout layout(packed.scheme, matrixOf(packed.scheme, info.shape, false));
  packed.matrix = layout.matrix();

  if (layout.planes().size() != planes.size()) return std::nullopt;
  std::vector<Extent> ordered;
  for (const Plane& plane : layout.planes()) {
    const auto found = planes.find(plane.name);
    if (found == planes.end() || found->second.size != plane.bytes) return std::nullopt;
    ordered.push_back(found->second);
  }
  info.type = DataType::F32;
  if (info.typeName.empty()) info.typeName = toString(packed.scheme);
  info.packed = packed;
  return makePackedTensor(std::move(info), std::move(ordered));
}

std::shared_ptr<const ActOrder> actOrderOf(
    const Extent& groups, std::int64_t groupSize, const Extent& codes, int bits,
    const std::function<std::optional<StoredTensor>(const Extent& codes)>& pack) {
  const std::int64_t count = groups.size / 4;
  if (count > kMostGroupedInputs || count * bits % 8 != 0) return nullptr;
  const auto groupOf = elementsOf<std::int32_t>(groups, 0, count);
  std::vector<std::int32_t> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::stable_sort(columns, {}, [&](std::int32_t column) { return groupOf[column]; });
  std::vector<std::int32_t> places(count);
  for (std::int32_t place = 0; place < count; ++place) {
    if (groupOf[columns[place]] != place / groupSize) return nullptr;
    places[columns[place]] = place;
  }

  std::optional<StoredTensor> sorted =
      pack(streamOfFields(withColumns(fieldsOfStream(codes, bits), columns), bits));
  if (!sorted) return nullptr;
  const PackedForm& form = sorted->info.packed.value();
  if (form.matrix.columns != count) return nullptr;
  return std::make_shared<const ActOrder>(ActOrder{
      form.scheme, form.matrix, std::move(sorted->planes), std::move(columns), std::move(places)});
}

}  // namespace quantscope
