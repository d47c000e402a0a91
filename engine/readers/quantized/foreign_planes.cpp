#include "engine/readers/quantized/foreign_planes.h"

#include <utility>

#include "engine/model/packed_tensor.h"

namespace quantscope {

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

}  // namespace quantscope
