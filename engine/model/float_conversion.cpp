#include "engine/model/float_conversion.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace quantscope {
namespace {

using Limits = std::numeric_limits<float>;
using Float8Table = std::array<float, 256>;

/// The magnitudes from `firstSpecial` up are NaN, the first of them infinity if the type has that.
Float8Table float8Table(int mantissaBits, int bias, int firstSpecial, bool hasInfinity) {
  Float8Table table{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> mantissaBits;
    const int hiddenBit = exponent > 0 ? 1 << mantissaBits : 0;
    const auto significand = static_cast<float>(hiddenBit + code % (1 << mantissaBits));
    table[code] = std::ldexp(significand, std::max(exponent, 1) - bias - mantissaBits);
    if (code >= firstSpecial) {
      table[code] = hasInfinity && code == firstSpecial ? Limits::infinity() : Limits::quiet_NaN();
    }
    table[code + 128] = -table[code];
  }
  return table;
}

/// Exact for every floating type but F64.
void widenAny(DataType type, std::span<const std::byte> in, float* out) {
  if (bytesOf(type) > 1) {
    widen({in.data(), loadedType(type), std::ssize(in) / bytesOf(type)}, out);
    return;
  }
  static const Float8Table e4m3 = float8Table(3, 7, 0x7F, false);
  static const Float8Table e5m2 = float8Table(2, 15, 0x7C, true);
  const Float8Table& table = type == DataType::F8E4M3 ? e4m3 : e5m2;
  for (const std::byte code : in) *out++ = table[std::to_integer<std::size_t>(code)];
}

/// Cuts towards zero and marks any loss in the last bit, so that rounding the result to a shorter
/// type gives what rounding `value` itself would.
float roundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (std::isnan(value) || nearest == value) return nearest;
  const std::uint32_t excess = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - excess) | 1U);
}

std::int64_t narrowDoubles(std::span<const double> values, DataType to, std::byte* out) {
  if (to != DataType::F32) {
    std::vector<float> floats(values.size());
    std::ranges::transform(values, floats.begin(), roundToOdd);
    return narrow(floats, loadedType(to), out);
  }
  std::int64_t clipped = 0;
  std::ranges::transform(values, reinterpret_cast<float*>(out), [&](double value) {
    const auto nearest = static_cast<float>(value);
    if (!std::isinf(nearest) || std::isinf(value)) return nearest;
    ++clipped;
    return std::copysign(Limits::max(), nearest);
  });
  return clipped;
}

}  // namespace

FloatType loadedType(DataType type) {
  if (type == DataType::F16) return FloatType::F16;
  return type == DataType::BF16 ? FloatType::BF16 : FloatType::F32;
}

std::int64_t convertFloats(DataType from, std::span<const std::byte> in, DataType to,
                           std::byte* out) {
  const std::size_t count = in.size() / static_cast<std::size_t>(bytesOf(from));
  if (from == to) {
    std::ranges::copy(in, out);
    return 0;
  }
  if (from == DataType::F64) {
    return narrowDoubles({reinterpret_cast<const double*>(in.data()), count}, to, out);
  }
  if (to == DataType::F32) {
    widenAny(from, in, reinterpret_cast<float*>(out));
    return 0;
  }
  std::vector<float> floats(count);
  widenAny(from, in, floats.data());
  if (to != DataType::F64) return narrow(floats, loadedType(to), out);
  std::ranges::copy(floats, reinterpret_cast<double*>(out));
  return 0;
}

}  // namespace quantscope
