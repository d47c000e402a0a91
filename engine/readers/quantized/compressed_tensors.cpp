#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/io/views.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Shape = std::vector<std::int64_t>;
using enum DataType;

constexpr std::int64_t kUsualTile = 128;

/// How many weights along each axis share a scale. A last tile may be short, so the shapes do not
/// always tell.
Shape tileOf(const Shape& shape, const StoredTensor& scales, Checkpoint& checkpoint) {
  if (scales.info.elements() == 1) return shape;
  Shape counts = scales.info.shape;
  if (scales.info.elements() == 0 || counts.size() > shape.size()) refuse(scales);
  counts.resize(shape.size(), 1);

  const std::size_t last = shape.size() - 1;
  Shape tile;
  for (std::size_t axis = 0; axis <= last; ++axis)
    tile.push_back(ceilDiv(shape[axis], counts[axis]));
  const auto tryTile = [&](std::int64_t rows, std::int64_t columns) {
    const bool fits = last > 0 && rows > 0 && columns > 0 &&
                      ceilDiv(shape[last - 1], rows) == counts[last - 1] &&
                      ceilDiv(shape[last], columns) == counts[last];
    if (fits) std::tie(tile[last - 1], tile[last]) = std::pair(rows, columns);
    return fits;
  };
  // A model may declare several tiles that fit. Then it is the one that leaves no remainder.
  bool isDeclared = false;
  for (const DeclaredQuantization& declared : checkpoint.declared()) {
    if (!tryTile(declared.tileRows, declared.tileColumns)) continue;
    isDeclared = true;
    if (shape[last] % declared.tileColumns == 0) break;
  }
  const std::size_t exactAxes = isDeclared || tryTile(kUsualTile, kUsualTile) ? last - 1 : last + 1;
  for (std::size_t axis = 0; axis < exactAxes; ++axis) {
    if (shape[axis] % counts[axis] != 0) refuse(scales);
  }
  return tile;
}

/// The option of a scheme that has such tiles, or nothing.
std::string groupingOf(const Shape& shape, const Shape& tile) {
  if (std::ranges::equal(tile, shape, std::greater_equal{})) return "tensor";
  const auto isOne = [](std::int64_t length) { return length == 1; };
  if (std::all_of(tile.begin(), tile.end() - 1, isOne)) {
    return tile.back() >= shape.back() ? "row" : fmt::format("b{}", tile.back());
  }
  const bool stacksEvenly = shape.size() == 2 || shape.rbegin()[1] % kUsualTile == 0;
  const bool usual = tile.back() == kUsualTile && tile.rbegin()[1] == kUsualTile;
  return usual && stacksEvenly && std::all_of(tile.begin(), tile.end() - 2, isOne) ? "tile128" : "";
}

/// One weight whose codes are integers or FP8.
struct ScaledWeight {
  TensorInfo info;
  std::string schemeName;
  int bits = 8;
  Extent codePlane;  ///< As the scheme has it.
  ScaledCodes scaled;
};

/// Our schemes add an offset where the checkpoint subtracts a zero point. With 16-bit scales every
/// step of either is exact in float32, so that they agree.
Extent offsetsOf(const ScaledWeight& weight) {
  const auto fill = [scales = weight.scaled.scales, zeroPoints = *weight.scaled.zeroPoints,
                     half = static_cast<float>(1 << (weight.bits - 1))](std::int64_t first,
                                                                        std::span<float> out) {
    const auto scale = elementsOf<float>(scales, first, std::ssize(out));
    const auto zeroPoint = elementsOf<float>(zeroPoints, first, std::ssize(out));
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = -(zeroPoint[i] + half) * scale[i];
  };
  return computed<float>(weight.scaled.scales.size / std::int64_t{sizeof(float)}, fill);
}

/// Gives nothing unless one of our schemes decodes to exactly the same values.
std::optional<StoredTensor> asScheme(const ScaledWeight& weight, const StoredTensor& scales) {
  const ScaledCodes& scaled = weight.scaled;
  const DataType scaleType = scales.info.type;
  const std::string grouping = groupingOf(scaled.shape, scaled.tile);
  const bool paddedRows = scaled.shape.back() * weight.bits % 8 != 0;
  if (grouping.empty() || scaleOptionOf(scaleType).empty() || scaled.columnTiles ||
      (grouping == "tensor" && paddedRows) || (scaled.zeroPoints && scaleType == F32)) {
    return std::nullopt;
  }
  if (!scaled.zeroPoints) {
    return packedAs(fmt::format("{}:{}:{}", weight.schemeName, grouping, scaleOptionOf(scaleType)),
                    weight.info, {{"codes", weight.codePlane}, {"scales", scales.values}},
                    scaleType);
  }
  return packedAs(
      fmt::format("{}:{}:asym:scale=f32", weight.schemeName, grouping), weight.info,
      {{"codes", weight.codePlane}, {"scales", scaled.scales}, {"offsets", offsetsOf(weight)}},
      scaleType);
}

StoredTensor join(ScaledWeight weight, const StoredTensor& scales) {
  if (std::optional<StoredTensor> packed = asScheme(weight, scales)) return std::move(*packed);
  if (const std::optional<Extent>& groups = weight.scaled.columnTiles) {
    weight.info.actOrder = actOrderOf(*groups, weight.scaled.tile.back(), weight.codePlane,
                                      weight.bits, [&](const Extent& codes) {
                                        ScaledWeight sorted = weight;
                                        sorted.codePlane = codes;
                                        sorted.scaled.columnTiles.reset();
                                        return asScheme(sorted, scales);
                                      });
  }
  if (weight.info.typeName.empty()) weight.info.typeName = "scaled " + weight.schemeName;
  weight.info.dequantized = true;
  return {std::move(weight.info), scaledValues(std::move(weight.scaled))};
}

ScaledCodes scaledBy(const StoredTensor& scales, const Shape& shape, Extent codes,
                     Checkpoint& checkpoint) {
  if (!isFloating(scales.info.type) && !holdsExponents(scales.info)) refuse(scales);
  return {.shape = shape,
          .tile = tileOf(shape, scales, checkpoint),
          .codes = std::move(codes),
          .scales = floatsOf(scales),
          .folder = checkpoint.folder()};
}

/// Sets what integer codes may have besides their scales, and adds those tensors to `parts`.
void addIntegerExtras(ScaledWeight& weight, const StoredTensor& scales, Checkpoint& checkpoint,
                      std::vector<StoredTensor*>& parts) {
  if (StoredTensor* zeroPoints = checkpoint.find(weight.info.name + "_zero_point")) {
    if (zeroPoints->info.type == I32 && scales.info.shape.size() == 2) {
      const Matrix matrix{scales.info.shape[0], scales.info.shape[1]};
      requireArray(*zeroPoints, I32, ceilDiv(matrix.rows * weight.bits, 32) * matrix.columns);
      weight.scaled.zeroPoints = unpackedColumns(zeroPoints->values, weight.bits, matrix);
    } else {
      requireArray(*zeroPoints, I8, scales.info.elements());
      weight.scaled.zeroPoints = floatsOf(*zeroPoints);
    }
    parts.push_back(zeroPoints);
  }
  if (StoredTensor* groups = checkpoint.find(weight.info.name + "_g_idx")) {
    requireArray(*groups, I32, weight.info.shape.back());
    // The library fills it with -1 until the columns have been put in order.
    if (elementsOf<std::int32_t>(groups->values, 0, 1).front() != -1) {
      weight.scaled.columnTiles = groups->values;
    }
    parts.push_back(groups);
  }
}

Shape unpackedShape(const StoredTensor& stored, const StoredTensor& codes) {
  const std::int64_t rank = std::ssize(codes.info.shape);
  Shape shape;
  if (stored.info.type == I32 && stored.info.elements() == rank) {
    std::ranges::copy(elementsOf<std::int32_t>(stored.values, 0, rank), std::back_inserter(shape));
  } else {
    requireArray(stored, I64, rank);
    shape = elementsOf<std::int64_t>(stored.values, 0, rank);
  }
  if (!std::equal(shape.begin(), shape.end() - 1, codes.info.shape.begin()) || shape.back() < 1 ||
      shape.back() > 32 * codes.info.shape.back()) {
    refuse(stored);
  }
  return shape;
}

/// The width that fills the rows' words. Rows of fewer than 32 weights need config.json to tell.
int bitsOf(const StoredTensor& codes, std::int64_t columns, Checkpoint& checkpoint) {
  std::set<int> widths;
  for (const DeclaredQuantization& declared : checkpoint.declared()) {
    if (declared.bits >= 1 && declared.bits <= 8) widths.insert(declared.bits);
  }
  if (widths.empty()) widths = {1, 2, 3, 4, 5, 6, 7, 8};
  std::erase_if(widths,
                [&](int bits) { return ceilDiv(columns * bits, 32) != codes.info.shape.back(); });
  if (widths.size() != 1)
    throw Undecodable("its shape and config.json do not tell one width of codes");
  return *widths.begin();
}

void joinIntegers(Checkpoint& checkpoint, TensorInfo info, StoredTensor& codes,
                  StoredTensor& scales) {
  StoredTensor& shape = checkpoint.require(info.name + "_shape");
  info.shape = unpackedShape(shape, codes);
  const std::int64_t rowWords = codes.info.shape.back();
  const Matrix matrix{codes.info.elements() / rowWords, info.shape.back()};
  const int bits = bitsOf(codes, matrix.columns, checkpoint);
  const Strided unpadded{.shape = {matrix.rows, ceilDiv(matrix.columns * bits, 8)},
                         .strides = {4 * rowWords, 1}};
  ScaledWeight weight{
      info, fmt::format("int{}", bits), bits, rowMajor(codes.values, unpadded).value(),
      scaledBy(scales, info.shape, unpackedRows(codes.values, bits, matrix), checkpoint)};
  std::vector<StoredTensor*> parts{&codes, &scales, &shape};
  addIntegerExtras(weight, scales, checkpoint, parts);
  checkpoint.replace(parts, join(std::move(weight), scales));
}

void joinFloat4(Checkpoint& checkpoint, TensorInfo info, StoredTensor& codes,
                StoredTensor& scales) {
  info.shape = codes.info.shape;
  info.shape.back() *= 2;
  std::map<std::string_view, Extent> planes{{"codes", codes.values}, {"scales", scales.values}};
  StoredTensor* divisor = nullptr;
  if (scales.info.type == F8E4M3) {
    divisor = &checkpoint.require(info.name + "_global_scale");
    requireArray(*divisor, F32, 1);
    planes["tensor_scale"] = divisor->values;
  } else if (scales.info.type != U8) {
    refuse(scales);
  }
  // MXFP6 and codebook formats have the same names.
  Shape groups = info.shape;
  groups.back() = ceilDiv(groups.back(), divisor != nullptr ? 16 : 32);
  if (scales.info.shape != groups || checkpoint.find(info.name + "_codebook") != nullptr ||
      checkpoint.find(info.name + "_zero_point") != nullptr) {
    throw Undecodable("it is neither NVFP4 nor MXFP4");
  }
  auto packed = packedAs(divisor != nullptr ? "nvfp4" : "mxfp4:planar", info, planes);
  if (!packed) refuse(scales);
  checkpoint.replace({&codes, &scales, divisor, checkpoint.find(info.name + "_shape")},
                     std::move(*packed));
}

void joinScaledFloat4(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales) {
  TensorInfo info{.name = codes.info.name, .shape = float4ShapeOf(codes)};
  ScaledCodes scaled = scaledBy(scales, info.shape, unpackedFloat4(codes.values), checkpoint);
  std::optional<StoredTensor> joined;
  if (holdsExponents(scales.info) && groupingOf(info.shape, scaled.tile) == "b32") {
    joined =
        packedAs("mxfp4:planar", info, {{"codes", codes.values}, {"scales", scales.values}}, BF16);
  }
  if (!joined) {
    info.typeName = "scaled float4_e2m1fn";
    info.dequantized = true;
    joined = StoredTensor{std::move(info), scaledValues(std::move(scaled))};
  }
  checkpoint.replace({&codes, &scales}, std::move(*joined));
}

}  // namespace

void joinPackedWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& /*marked*/) {
  const std::string& name = codes.info.name;
  TensorInfo info{.name = name.substr(0, name.rfind("_packed"))};
  if (checkpoint.find(info.name) != nullptr)
    throw Undecodable(inQuotes(info.name) + " exists as well");
  if (codes.info.shape.size() < 2 || (codes.info.type != I32 && codes.info.type != U8))
    refuse(codes);
  StoredTensor& scales = checkpoint.require(info.name + "_scale");
  (codes.info.type == I32 ? joinIntegers : joinFloat4)(checkpoint, std::move(info), codes, scales);
}

void joinScaledWeight(Checkpoint& checkpoint, StoredTensor& codes, StoredTensor& scales) {
  if (codes.info.shape.empty()) return;
  const DataType type = codes.info.type;
  const bool integer = type == I8;
  const bool float4 = holdsFloat4(checkpoint, codes, scales);
  if (!float4 && !integer && type != F8E4M3 && type != F8E5M2) return;
  if (checkpoint.find(codes.info.name + "_scale_2") != nullptr) return;  // A convention of its own.
  requireNoOtherScale(checkpoint, codes, scales);
  if (float4) return joinScaledFloat4(checkpoint, codes, scales);
  if (integer && checkpoint.method() == "quark" && scales.info.shape.size() > 1) {
    throw Undecodable("Quark's groups of integers, which it transposes, are not supported");
  }
  // Keras and Flax have the outputs last, and an integer's ".scale" may be that of its outputs.
  if (integer && scales.info.name.ends_with(".scale")) return;
  if (codes.info.name.ends_with("kernel") && scales.info.elements() > 1) return;

  // This may throw, after which GCC 12 would destroy a nested aggregate twice.
  ScaledCodes scaled = scaledBy(scales, codes.info.shape, floatsOf(codes), checkpoint);
  ScaledWeight weight{.info = {.name = codes.info.name, .shape = codes.info.shape},
                      .scaled = std::move(scaled)};
  std::vector<StoredTensor*> parts{&codes, &scales};
  if (integer) {
    weight.schemeName = "int8";
    weight.codePlane = withSignsFlipped(codes.values);
    addIntegerExtras(weight, scales, checkpoint, parts);
  } else {
    weight.schemeName = type == F8E4M3 ? "fp8_e4m3" : "fp8_e5m2";
    weight.codePlane = codes.values;
    weight.info.typeName = codes.info.typeName;
  }
  StoredTensor joined = join(std::move(weight), scales);
  if (!integer && joined.info.packed && !scales.info.name.ends_with(".scale")) parts = {&codes};
  checkpoint.replace(parts, std::move(joined));
}

}  // namespace quantscope
