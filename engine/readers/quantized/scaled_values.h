#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/model/contents.h"

/// Arrays of float32 that are computed from a checkpoint's tensors as they are read.
namespace quantscope {

/// Whether scales are E8M0 exponents, which many files store as uint8.
bool holdsExponents(const TensorInfo& scales);

/// The option of a scheme that has scales of this type, or nothing.
std::string_view scaleOptionOf(DataType type);

/// E2M1 numbers, two in each byte, the low half first.
Extent unpackedFloat4(Extent bytes);

/// The values of a floating tensor, of one of int8, or of E8M0 exponents.
Extent floatsOf(const StoredTensor& tensor);

/// Our integer schemes store a code plus 128, where int8 has two's complement.
Extent withSignsFlipped(Extent bytes);

/// The signed integers in compressed-tensors' bit streams, as [rows, columns]. The streams run
/// along the rows, or else down the columns.
Extent unpackedRows(Extent words, int bits, Matrix matrix);
Extent unpackedColumns(Extent words, int bits, Matrix matrix);

/// Codes with a scale, and perhaps a zero point, for each tile of them.
struct ScaledCodes {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> tile;  ///< Its length along each axis.
  Extent codes;
  Extent scales;
  std::optional<Extent> zeroPoints;
  /// As int32, the tile of each column, where those of a tile are not neighbours.
  std::optional<Extent> columnTiles;
  std::filesystem::path folder;  ///< For messages.
};

/// (code - zero point) * scale.
Extent scaledValues(ScaledCodes scaled);

}  // namespace quantscope
