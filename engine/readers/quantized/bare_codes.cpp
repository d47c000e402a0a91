#include "engine/readers/quantized/bare_codes.h"

#include <fmt/core.h>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope {
namespace {

[[noreturn]] void refuseBareCodes(const Catalogue& model, const TensorInfo& tensor) {
  throw FileError(model.path, fmt::format("{} is {}; open the unquantized model",
                                          inQuotes(tensor.name), tensor.note));
}

}  // namespace

void markAsBareCodes(TensorInfo& tensor, BareCodes kind, std::string_view cause) {
  tensor.bareCodes = kind;
  tensor.note = fmt::format("quantized, but not decoded: {}", cause);
}

void requireCountable(const Catalogue& model) {
  for (const TensorInfo& tensor : model.tensors) {
    if (tensor.bareCodes == BareCodes::Packed) refuseBareCodes(model, tensor);
  }
}

void requireDecoded(const Catalogue& model) {
  for (const TensorInfo& tensor : model.tensors) {
    if (tensor.bareCodes != BareCodes::No) refuseBareCodes(model, tensor);
  }
}

std::vector<std::string> spentScalesOf(const TensorInfo& weight) {
  // A container no longer tells what was FP8, and "table_scale" may be a parameter like any other.
  const bool isOfLayer = weight.name.ends_with("weight") || weight.name.ends_with("_proj");
  if ((!weight.packed && !weight.dequantized) ||
      (!isOfLayer && !weight.typeName.starts_with("float8"))) {
    return {};
  }
  std::vector<std::string> names{weight.name + "_scale", weight.name + "_scale_inv",
                                 weight.name + "_zero_point"};
  const std::string module = weight.name.substr(0, weight.name.rfind('.') + 1);
  for (const char* part : {"scale_weight", "scale_input", "input_scale", "input_zero_point",
                           "input_global_scale", "activation_scale", "comfy_quant"}) {
    names.push_back(module + part);
  }
  return names;
}

}  // namespace quantscope
