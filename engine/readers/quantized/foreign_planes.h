#pragma once

#include <functional>
#include <map>
#include <memory>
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

/// A layer's g_idx is read whole as the model opens.
constexpr std::int64_t kMostGroupedInputs = std::int64_t{1} << 22;

/// The bytes of a matrix whose column i is in the group `groups[i]`, an int32. `codes` is their
/// stream, and `pack` gives the tensor that has such a stream with the columns sorted by group.
///
/// Null if it gives nothing, or unless every group but the last has `groupSize` columns.
std::shared_ptr<const ActOrder> actOrderOf(
    const Extent& groups, std::int64_t groupSize, const Extent& codes, int bits,
    const std::function<std::optional<StoredTensor>(const Extent& codes)>& pack);

}  // namespace quantscope
