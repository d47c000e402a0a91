#include "engine/targets/folder/compressed_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "kernels/families/scaled_blocks/w8a8.h"
#include "kernels/families/zero_points/zero_points.h"
#include "kernels/schemes/layout.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

constexpr CompressedForm kForms[] = {
    {"int4", "pack-quantized", "int", "_packed", DataType::I32, {}},
    {"int8", "pack-quantized", "int", "_packed", DataType::I32, {}},
    {"uint4", "pack-quantized", "int", "_packed", DataType::I32, {}},
    {"uint8", "pack-quantized", "int", "_packed", DataType::I32, {}},
    {"w8a8_int8", "int-quantized", "int", "", DataType::I8, {}},
    {"w8a8_fp8", "float-quantized", "float", "", DataType::F8E4M3, {}},
    {"fp8_e4m3", "naive-quantized", "float", "", DataType::F8E4M3, {}},
    {"nvfp4", "nvfp4-pack-quantized", "float", "_packed", DataType::U8, DataType::F8E4M3},
    {"mxfp4", "mxfp4-pack-quantized", "float", "_packed", DataType::U8, DataType::U8},
};

nlohmann::json weightArguments(const Scheme& scheme) {
  const CompressedForm& form = *compressedFormOf(scheme);
  nlohmann::json weights{{"num_bits", scheme.type->bits},
                         {"type", form.numbers},
                         {"symmetric", !hasZeroPoints(scheme)},
                         {"dynamic", false},
                         {"strategy", scheme.grouping == Grouping::Row ? "channel" : "tensor"}};
  if (scheme.grouping == Grouping::Tile) {
    weights["strategy"] = "block";
    weights["block_structure"] = {kTileSize, kTileSize};
  } else if (scheme.grouping == Grouping::Block) {
    weights["strategy"] = hasTensorScale(scheme) ? "tensor_group" : "group";
    weights["group_size"] = scheme.blockSize;
  }
  if (form.scales) weights["scale_dtype"] = fmt::format("torch.{}", toString(*form.scales));
  return weights;
}

nlohmann::json inputArguments(const Scheme& scheme) {
  if (!quantizesInputs(scheme)) return nullptr;
  return {{"num_bits", scheme.type->bits},
          {"type", compressedFormOf(scheme)->numbers},
          {"symmetric", true},
          {"dynamic", true},
          {"strategy", "token"}};
}

/// The checkpoint's own names are for vLLM, which translates only those into its own.
std::vector<std::string> ignoreListOf(std::span<const NamedModule> modules,
                                      const ModulePatterns& patterns) {
  std::vector<std::string> names;
  for (const NamedModule& module : modules) {
    if (module.group == kKeptGroup) names.push_back(module.path);
  }
  for (const std::string& pattern : patterns.patternsOf(kKeptGroup))
    names.push_back("re:" + pattern);
  return names;
}

/// As one pattern, since the library warns of each that matches nothing, as the other spellings do.
std::string targetOf(const ModulePatterns& patterns, std::size_t group) {
  return fmt::format("re:{}", fmt::join(patterns.patternsOf(group), "|"));
}

}  // namespace

const CompressedForm* compressedFormOf(const Scheme& scheme) {
  const auto* const found = std::ranges::find(kForms, scheme.type->name, &CompressedForm::scheme);
  return found == std::end(kForms) ? nullptr : found;
}

std::string compressedConfig(const ModelSpec& spec, std::span<const NamedModule> modules,
                             std::span<const Scheme> schemes, bool dequantize) {
  const ModulePatterns patterns(spec, modules);
  nlohmann::json config{{"quant_method", "compressed-tensors"},
                        {"quantization_status", "compressed"},
                        {"format", compressedFormOf(schemes.front())->format},
                        {"ignore", ignoreListOf(modules, patterns)},
                        {"kv_cache_scheme", nullptr},
                        {"sparsity_config", nlohmann::json::object()},
                        {"transform_config", nlohmann::json::object()}};
  for (std::size_t i = 0; i < schemes.size(); ++i) {
    const std::string_view format = compressedFormOf(schemes[i])->format;
    if (config["format"] != format) config["format"] = "mixed-precision";
    // In a mixture no group names the class, which vLLM may prefer to the parts of a fused layer.
    config["config_groups"][fmt::format("group_{}", i)] = {
        {"targets", std::vector{schemes.size() == 1 ? "Linear" : targetOf(patterns, i + 1)}},
        {"format", format},
        {"weights", weightArguments(schemes[i])},
        {"input_activations", inputArguments(schemes[i])},
        {"output_activations", nullptr}};
  }
  if (dequantize) config["dequantize"] = true;
  return config.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace quantscope
