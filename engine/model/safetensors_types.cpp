#include "engine/model/safetensors_types.h"

#include <algorithm>
#include <array>

namespace quantscope {
namespace {

constexpr auto kTypes = std::to_array<SafetensorsType>({
    {"F64", "float64", 64},
    {"F32", "float32", 32},
    {"F16", "float16", 16},
    {"BF16", "bfloat16", 16},
    {"F8_E4M3", "float8_e4m3fn", 8},
    {"F8_E5M2", "float8_e5m2", 8},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8},
    {"F8_E8M0", "float8_e8m0fnu", 8},
    {"F6_E2M3", "float6_e2m3fn", 6},
    {"F6_E3M2", "float6_e3m2fn", 6},
    {"F4", "float4_e2m1fn", 4},
    {"C64", "complex64", 64},
    {"I64", "int64", 64},
    {"I32", "int32", 32},
    {"I16", "int16", 16},
    {"I8", "int8", 8},
    {"U64", "uint64", 64},
    {"U32", "uint32", 32},
    {"U16", "uint16", 16},
    {"U8", "uint8", 8},
    {"BOOL", "bool", 8},
});

const SafetensorsType* find(std::string_view text, std::string_view SafetensorsType::* column) {
  const auto* const found = std::ranges::find(kTypes, text, column);
  return found == kTypes.end() ? nullptr : found;
}

}  // namespace

const SafetensorsType* safetensorsTypeCoded(std::string_view code) {
  return find(code, &SafetensorsType::code);
}

const SafetensorsType* safetensorsTypeNamed(std::string_view name) {
  return find(name, &SafetensorsType::name);
}

}  // namespace quantscope
