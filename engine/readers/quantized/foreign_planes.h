#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "engine/model/contents.h"

namespace quantscope {

/// The tensor `info` as packed by `scheme`, from planes that another program wrote. Rows are the
/// last axis, unless the scheme has none. It keeps its `typeName` if it has one.
///
/// Gives nothing if there is no such scheme, if it cannot hold that shape, or if its layout has
/// other planes or sizes.
std::optional<StoredTensor> packedAs(std::string_view scheme, TensorInfo info,
                                     const std::map<std::string_view, Extent>& planes,
                                     DataType originalType = DataType::F32);

}  // namespace quantscope
