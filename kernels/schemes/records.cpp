#include "kernels/schemes/records.h"

#include "kernels/codec/scale_types.h"

namespace quantscope {
namespace {

PlaneType planeTypeOf(ScaleType scale) {
  switch (scale) {
    case ScaleType::F32:
      return PlaneType::F32;
    case ScaleType::F16:
      return PlaneType::F16;
    case ScaleType::BF16:
      return PlaneType::BF16;
    default:
      return PlaneType::U8;
  }
}

void addCodes(Records& records, Packing packing, int bits, std::int64_t count) {
  Plane plane{.name = "codes"};
  Field field{.name = "code", .role = Role::Code, .bits = bits};
  if (packing == Packing::BitPlanes) {
    const std::int64_t words = ceilDiv(count, 32);
    plane.type = PlaneType::U32;
    plane.recordBytes = words * 4 * bits;
    for (int bit = 0; bit < bits; ++bit) {
      field.parts.push_back({.firstBit = 32L * bit,
                             .width = 1,
                             .shift = bit,
                             .strides = {{32, 1}, {words, 32L * bits}}});
    }
  } else {
    plane.recordBytes = ceilDiv(count * bits, 8);
    field.parts.push_back({.width = bits, .strides = {{roundUp(count, 8), bits}}});
  }
  records.planes.push_back(plane);
  records.fields.push_back(field);
}

void addNumber(Records& records, std::string_view planeName, std::string_view name, Role role,
               ScaleType type, std::int64_t weights) {
  const int bits = 8 * bytesOf(type);
  const Part part{.plane = static_cast<int>(records.planes.size()), .width = bits};
  records.planes.push_back(
      {.name = planeName, .type = planeTypeOf(type), .recordBytes = bytesOf(type)});
  records.fields.push_back(
      {.name = name, .role = role, .bits = bits, .weightsPerItem = weights, .parts = {part}});
}

}  // namespace

Records recordsOf(const Scheme& scheme, std::int64_t blockSize) {
  Records records;
  addCodes(records, scheme.type->format.packing, scheme.type->bits, blockSize);
  addNumber(records, "scales", "scale", Role::Scale, scheme.scale, blockSize);
  if (scheme.has(Flag::Asymmetric)) {
    addNumber(records, "offsets", "offset", Role::Offset, scheme.scale, blockSize);
  }
  return records;
}

}  // namespace quantscope
