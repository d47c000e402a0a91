#include "engine/readers/onnx/onnx_codes.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/readers/quantized/bare_codes.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool packsCodes(std::string_view operation) {
  constexpr std::string_view kPacking[] = {"MatMulNBits", "MatMulBnb4", "MatMulFpQ4",
                                           "GatherBlockQuantized", "QMoE"};
  return std::ranges::count(kPacking, operation) > 0;
}

bool takesCodes(std::string_view operation) {
  constexpr std::string_view kStarts[] = {"DequantizeLinear", "QLinear",       "QGemm",
                                          "QAttention",       "QEmbed",        "QOrdered",
                                          "DynamicQ",         "MatMulInteger", "ConvInteger"};
  return packsCodes(operation) ||
         std::ranges::any_of(kStarts, [&](auto start) { return operation.starts_with(start); });
}

}  // namespace

void OnnxCodes::addNode(const OnnxNode& node) {
  if (!takesCodes(node.operation)) return;
  for (const std::string& input : node.inputs) operations_[input] = node.operation;
}

void OnnxCodes::mark(const std::string& value, TensorInfo& tensor) const {
  if (operations_.empty() || bytesOf(tensor.type) > 1 || tensor.type == DataType::Bool ||
      tensor.shape.size() < 2 || tensor.elements() < 2 || !tensor.note.empty()) {
    return;
  }
  // The rows of a quantized table are gathered first, and only then decoded.
  const auto use = operations_.find(value);
  if (use == operations_.end() && !value.ends_with("_quantized")) return;
  const std::string operation = use != operations_.end() ? use->second : "DequantizeLinear";
  const bool isPacked = packsCodes(operation) && tensor.type == DataType::U8;
  markAsBareCodes(tensor, isPacked ? BareCodes::Packed : BareCodes::OnePerWeight,
                  fmt::format("ONNX's {} is not supported", inQuotes(operation)));
}

}  // namespace quantscope
