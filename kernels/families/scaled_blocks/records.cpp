#include "kernels/codec/codec_of.h"
#include "kernels/codec/grid.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"

namespace quantscope {
namespace {

std::vector<Part> codeParts(Packing packing, int bits, std::int64_t count) {
  switch (packing) {
    case Packing::BitPlanes: {
      std::vector<Part> parts;
      parts.reserve(bits);
      for (int bit = 0; bit < bits; ++bit) {
        parts.push_back({0, 32L * bit, 1, bit, {{32, 1}, {ceilDiv(count, 32), 32L * bits}}});
      }
      return parts;
    }
    case Packing::HighNibbleFirst:
      return {{0, 4, 4, 0, {{2, -4}, {ceilDiv(count, 2), 8}}}};
    case Packing::SplitNibbles:
      if (bits == 4) return {{0, 0, 4, 0, {{16, 8}, {2, 4}}}};
      return {{0, 32, 4, 0, {{16, 8}, {2, 4}}}, {0, 0, 1, 4, {{32, 1}}}};
    default:
      return {{0, 0, bits, 0, {{roundUp(count, 8), bits}}}};
  }
}

void addCodes(BlockRecords& records, const Codec& codec, std::int64_t count) {
  const bool words = codec.packing == Packing::BitPlanes || codec.packing == Packing::SplitNibbles;
  records.planes.push_back(
      {.name = "codes",
       .type = codec.packing == Packing::BitPlanes ? PlaneType::U32 : PlaneType::U8,
       .recordBytes = ceilDiv(roundUp(count, words ? 32 : 1) * codec.bits, 8)});
  records.fields.push_back(
      {"code", Role::Code, codec.bits, 1, codeParts(codec.packing, codec.bits, count)});
}

/// Adds a plane of one number to a record.
Plane& addNumber(BlockRecords& records, std::string_view planeName, std::string_view name,
                 Role role, ScaleType type, std::int64_t weights) {
  const int bits = 8 * bytesOf(type);
  const Part part{.plane = static_cast<int>(records.planes.size()), .width = bits};
  records.fields.push_back({name, role, bits, weights, {part}});
  return records.planes.emplace_back(
      Plane{.name = planeName, .type = planeTypeOf(type), .recordBytes = bytesOf(type)});
}

void reverseBytes(Field& field) {
  const Part whole = field.parts.front();
  field.parts.clear();
  for (int bit = 0; bit < field.bits; bit += 8) {
    field.parts.push_back({whole.plane, bit, 8, field.bits - 8 - bit});
  }
}

/// Joins the planes into one, each record's numbers before its codes.
void interleave(BlockRecords& records) {
  std::int64_t bytes = 0;
  for (std::size_t turn = 1; turn <= records.fields.size(); ++turn) {
    const std::size_t index = turn % records.fields.size();
    for (Part& part : records.fields[index].parts) {
      part.plane = 0;
      part.firstBit += 8 * bytes;
    }
    bytes += records.planes[index].recordBytes;
  }
  records.planes = {{.name = "blocks", .recordBytes = bytes}};
}

void addCodebook(BlockRecords& records, int bits, std::int64_t weights) {
  Plane& plane = addNumber(records, "codebook", "level", Role::Level, ScaleType::F32, weights);
  plane.tensorWide = true;
  plane.recordBytes <<= bits;
  records.fields.back().parts.front().strides = {{1 << bits, 32}};
}

}  // namespace

BlockRecords scaledBlockRecords(const Scheme& scheme, std::int64_t blockSize) {
  const Codec codec{formatOf(scheme), scheme.scale, scheme.type->bits};
  BlockRecords records{.codeCount = 1 << codec.bits};
  if (scheme.grouping == Grouping::Tile) records.grain.rows = kTileSize;
  if (scheme.has(Flag::Tiled)) records.grain.columns = 2;
  if (scheme.has(Flag::Nested)) records.grain.columns = kNestedGroup;
  addCodes(records, codec, blockSize);

  const auto addPerBlock = [&](std::string_view planeName, std::string_view name, Role role) {
    // A nested scale is a plain byte.
    const ScaleType type = scheme.has(Flag::Nested) ? ScaleType::None : scheme.scale;
    Plane& plane = addNumber(records, planeName, name, role, type, blockSize);
    plane.tensorWide = scheme.grouping == Grouping::Tensor;
    plane.rowsPerRecord = static_cast<int>(records.grain.rows);
  };
  const auto addFactor = [&](std::string_view planeName, std::string_view name) {
    addNumber(records, planeName, name, Role::TensorFactor, ScaleType::F32, blockSize).tensorWide =
        true;
  };
  addPerBlock("scales", "scale", Role::Scale);
  if (codec.bigEndianScale) reverseBytes(records.fields.back());
  if (codec.hasOffset()) addPerBlock("offsets", "offset", Role::Offset);
  if (codec.interleaved) interleave(records);

  if (codec.rule == ScaleRule::TwoLevel) addFactor("tensor_scale", "tensor scale");
  if (scheme.has(Flag::Nested)) {
    addNumber(records, "group_scales", "group scale", Role::GroupScale, ScaleType::F32,
              kNestedGroup * blockSize)
        .blocksPerRecord = kNestedGroup;
    addFactor("scale_offset", "scale offset");
  }
  if (scheme.has(Flag::Fit) || !scheme.codebook.empty())
    addCodebook(records, codec.bits, blockSize);
  return records;
}

}  // namespace quantscope
