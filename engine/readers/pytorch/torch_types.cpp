#include "engine/readers/pytorch/torch_types.h"

#include <algorithm>
#include <array>

namespace quantscope {
namespace {

constexpr auto kTorchTypes = std::to_array<TorchType>({
    {"float32", "FloatStorage", 4},
    {"float16", "HalfStorage", 2},
    {"bfloat16", "BFloat16Storage", 2},
    {"float64", "DoubleStorage", 8},
    {"int64", "LongStorage", 8},
    {"int32", "IntStorage", 4},
    {"int16", "ShortStorage", 2},
    {"int8", "CharStorage", 1},
    {"uint8", "ByteStorage", 1},
    {"uint8", "UntypedStorage", 1},
    {"bool", "BoolStorage", 1},
    {"complex64", "ComplexFloatStorage", 8, 2},
    {"complex128", "ComplexDoubleStorage", 16, 2},
    {"qint8", "QInt8Storage", 1},
    {"quint8", "QUInt8Storage", 1},
    {"qint32", "QInt32Storage", 4},
    {"complex32", "", 4, 2},
    {"uint16", "", 2},
    {"uint32", "", 4},
    {"uint64", "", 8},
    {"float8_e4m3fn", "", 1},
    {"float8_e5m2", "", 1},
    {"float8_e4m3fnuz", "", 1},
    {"float8_e5m2fnuz", "", 1},
    {"float8_e8m0fnu", "", 1},
    {"float4_e2m1fn_x2", "", 1},
    {"bits8", "", 1},
    {"bits16", "", 2},
});

}  // namespace

const TorchType* torchTypeOf(std::string_view global) {
  if (!global.starts_with("torch.") || global.ends_with('.')) return nullptr;
  const std::string_view last = global.substr(global.rfind('.') + 1);
  const auto* const found = std::ranges::find_if(kTorchTypes, [&](const TorchType& type) {
    return type.name == last || type.storage == last;
  });
  return found == kTorchTypes.end() ? nullptr : found;
}

}  // namespace quantscope
