// A transformers folder whose linear layers are NF4 or FP4. Each describes itself in its own
// quant_state, so they need not be alike.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/architecture/place.h"
#include "engine/io/json_file.h"
#include "engine/model/stored_values.h"
#include "engine/readers/quantized/conv1d.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/linear_layers.h"
#include "engine/targets/rows.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

using enum DataType;

constexpr int kNestedBlocks = 256;

std::string bitsandbytesRefusal(const Scheme& scheme) {
  if (scheme.type->name != "nf4" && scheme.type->name != "fp4") return "it has only nf4 and fp4";
  return scheme.scale == ScaleType::F32 ? "" : "its scales are float32 or nested";
}

std::string quantState(const TensorInfo& tensor, const Fit& fit, DataType type) {
  std::string state =
      fmt::format(R"({{"quant_type": "{}", "blocksize": {}, "dtype": "{}", "shape": [{}, {}])",
                  fit.scheme.type->name, fit.scheme.blockSize, toString(type), tensor.shape[0],
                  tensor.shape[1]);
  if (fit.scheme.has(Flag::Nested)) {
    // With an exponent, Python reads a float even where it is a whole number.
    state += fmt::format(
        R"(, "nested_blocksize": {}, "nested_dtype": "float32", "nested_offset": {:.16e})",
        kNestedBlocks, static_cast<double>(fit.factor));
  }
  return state + "}";
}

std::vector<FolderArray> bitsandbytesArrays(const TensorInfo& tensor, const Fit& fit,
                                            DataType type) {
  const Layout layout(fit.scheme, fit.matrix);
  const bool nested = fit.scheme.has(Flag::Nested);
  const std::string& name = tensor.name;
  std::vector<float> levels;
  for (const float level : levelsOf(fit.scheme)) levels.push_back(level + 0.0F);  // No -0.
  const std::string state = quantState(tensor, fit, type);

  std::vector<FolderArray> arrays{
      planeArray(name, U8, {ceilDiv(tensor.elements(), 2), 1}, layout, "codes"),
      planeArray(name + ".absmax", nested ? U8 : F32, {layout.blockCount()}, layout, "scales"),
      constantArray(name + ".quant_map", F32, std::as_bytes(std::span(levels))),
      constantArray(name + ".quant_state.bitsandbytes__" + fit.scheme.type->name, U8,
                    std::as_bytes(std::span(state)))};
  if (nested) {
    arrays.push_back(planeArray(name + ".nested_absmax", F32,
                                {ceilDiv(layout.blockCount(), kNestedBlocks)}, layout,
                                "group_scales"));
    arrays.push_back(
        constantArray(name + ".nested_quant_map", F32, std::as_bytes(nestedScaleMap())));
  }
  return arrays;
}

/// An entry of the skip list also matches the names that start or end with it. Where that would
/// take in a quantized module, it becomes a pattern.
std::vector<std::string> skipListOf(const Analyzed& analyzed, std::vector<std::string> kept) {
  std::vector<std::string> quantized;
  for (const ResultPointer& result : analyzed.results) {
    if (!result->assignment.scheme) continue;
    quantized.push_back(moduleOf(analyzed.model->tensors()[result->tensor]));
  }
  for (std::string& module : kept) {
    const auto starts = [&](const std::string& other) { return other.starts_with(module); };
    const auto ends = [&](const std::string& other) { return other.ends_with(module); };
    if (std::ranges::any_of(quantized, ends)) {
      module = patternFor(module) + "$";
    } else if (std::ranges::any_of(quantized, starts)) {
      module = R"((.*\.)?)" + patternFor(module) + "$";
    }
  }
  return kept;
}

/// The config has room for one scheme, which only matters for layers that are added later.
Scheme commonestScheme(const Analyzed& analyzed) {
  std::map<std::string, std::int64_t> bytes;
  for (const ResultPointer& result : analyzed.results) {
    const Assignment& assignment = result->assignment;
    if (assignment.scheme) bytes[toString(assignment.scheme)] += assignment.bytes;
  }
  return parseScheme(
      std::ranges::max_element(bytes, {}, [](auto& pair) { return pair.second; })->first);
}

class Bitsandbytes : public QuantizedFolder {
 public:
  using QuantizedFolder::QuantizedFolder;

  Assignment assign(const TensorInfo& tensor, const Choice& wanted,
                    const std::string& whyKept) const override {
    if (!wanted) return keptAssignment(tensor, whyKept);
    const std::string_view reason = whyNotFourBit(tensor);
    return reason.empty() ? assignScheme(tensor, wanted)
                          : keptAssignment(tensor, std::string(reason));
  }

  std::int64_t mostOverhead(const Model& /*model*/) const override {
    constexpr std::int64_t kMapsAndState = 4 * (16 + 256) + 256;
    return mostFolderOverhead(source(), 6, kMapsAndState);
  }

  Blueprint layOut(const Analyzed& analyzed, Task& task) const override {
    requireQuantized(analyzed);
    const Scheme usual = commonestScheme(analyzed);
    const std::string config = fmt::format(
        R"({{"quant_method": "bitsandbytes", "load_in_4bit": true, "_load_in_4bit": true,
             "load_in_8bit": false, "_load_in_8bit": false, "bnb_4bit_quant_type": "{}",
             "bnb_4bit_use_double_quant": {}, "bnb_4bit_compute_dtype": "{}",
             "bnb_4bit_quant_storage": "uint8", "llm_int8_skip_modules": {},
             "llm_int8_threshold": 6.0, "llm_int8_enable_fp32_cpu_offload": false,
             "llm_int8_has_fp16_weight": false}})",
        usual.type->name, usual.has(Flag::Nested), toString(source().type),
        jsonTextOf(skipListOf(analyzed, keptModules(analyzed, source()))));
    const auto arrays = [&](const TensorInfo& tensor, const TensorResult& result) {
      return bitsandbytesArrays(tensor, *result.fit, source().type);
    };
    return layOutFolder(analyzed, source(), declaring(config), arrays, task);
  }

 private:
  /// transformers replaces only modules that are exactly nn.Linear or Conv1D.
  std::string_view whyNotFourBit(const TensorInfo& tensor) const {
    if (const std::string_view reason = whyNotLinear(tensor); !reason.empty()) return reason;
    if (placeOf(tensor.name).inExperts)
      return "transformers stacks experts, which it cannot load in 4 bits";
    const std::string module = moduleOf(tensor);
    if (module.ends_with("DenseReluDense.wo")) return "transformers keeps this layer in float32";
    const std::string owner = module.substr(0, module.rfind('.') + 1);
    if (module.ends_with("out_proj") && source().model->find(owner + "in_proj_weight")) {
      return "PyTorch's own attention reads this weight directly";
    }
    return {};
  }
};

Arranged arrangeForBitsandbytes(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement = std::make_shared<const Bitsandbytes>(openSourceFolder(source, task));
  const std::shared_ptr<const Model>& plain = arrangement->source().model;
  Contents contents = contentsOf(plain);
  if (usesConv1d(plain->catalogue())) {
    for (StoredTensor& tensor : contents.tensors) {
      if (!isConv1dWeight(tensor.info)) continue;
      transpose(tensor);
      tensor.info.rearranged = "transposed";
    }
  }
  return {std::move(contents), arrangement, arrangement->notices()};
}

}  // namespace

Target bitsandbytesTarget() {
  return {.name = "bitsandbytes",
          .summary = "A transformers folder with NF4 or FP4 layers",
          .runtimes = "transformers",
          .candidates = {"nf4", "nf4:nested", "nf4:b32", "nf4:b32:nested", "nf4:b128:nested",
                         "nf4:b256:nested", "fp4"},
          .refusal = bitsandbytesRefusal,
          .modelRefusal = transformersRefusal,
          .arrange = arrangeForBitsandbytes};
}

}  // namespace quantscope
