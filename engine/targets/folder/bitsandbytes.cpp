// A transformers folder whose linear layers are NF4 or FP4. Each describes itself in its own
// quant_state, so they need not be alike.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "engine/analysis/assignment.h"
#include "engine/io/json_file.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/rows.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

using enum DataType;

constexpr int kNestedBlocks = 256;

/// In a quantized model, transformers gives each of these experts linear layers of its own.
constexpr ExpertForm kBitsandbytesExperts[] = {
    {.modelTypes = "llama4 llama4_text", .cutsKept = true}};

std::string bitsandbytesRefusal(const Scheme& scheme) {
  if (scheme.type->name != "nf4" && scheme.type->name != "fp4") return "it has only nf4 and fp4";
  return scheme.scale == ScaleType::F32 ? "" : "its scales are float32 or nested";
}

/// bitsandbytes fails on a processor with AVX-512 unless a layer fits its kernel there.
std::string cpuMisfitOf(const Scheme& scheme, const TensorInfo& tensor) {
  constexpr std::int64_t kRowsAtOnce = 32;
  if (tensor.shape[0] % kRowsAtOnce != 0) {
    return fmt::format("its kernel for CPUs takes rows by {}, not {}", kRowsAtOnce,
                       tensor.shape[0]);
  }
  if (tensor.shape[1] % scheme.blockSize == 0) return {};
  return fmt::format("its kernel for CPUs needs blocks that divide rows of {}", tensor.shape[1]);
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

/// Older releases of transformers take only plain names. Such an entry also matches the names that
/// start or end with it, so it is left out where that would take in a quantized module.
std::vector<std::string> skipListOf(const ModelSpec& spec, std::span<const NamedModule> modules) {
  const ModulePatterns patterns(spec, modules);
  std::vector<std::string> list;
  for (const NamedModule& module : modules) {
    if (module.group == kKeptGroup && !patterns.overlapsQuantized(module.path))
      list.push_back(module.path);
  }
  std::ranges::move(patterns.patternsOf(kKeptGroup), std::back_inserter(list));
  return list;
}

/// The config has room for one scheme, which only matters for layers that are added later.
Scheme commonestScheme(const ExportInput& input) {
  std::map<std::string, std::int64_t> bytes;
  for (const ResultPointer& result : input.results) {
    const Assignment& assignment = result->assignment;
    if (assignment.scheme) bytes[toString(assignment.scheme)] += assignment.bytes;
  }
  return parseScheme(
      std::ranges::max_element(bytes, {}, [](auto& pair) { return pair.second; })->first);
}

class Bitsandbytes : public QuantizedFolder {
 public:
  using QuantizedFolder::QuantizedFolder;

  Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (const std::string_view reason = whyNotFourBit(tensor); !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    const std::string misfit = cpuMisfitOf(wanted, tensor);
    if (misfit.empty()) return assignScheme(tensor, wanted);
    constexpr int kSmallestBlock = 32;
    for (Scheme other = wanted; (other.blockSize /= 2) >= kSmallestBlock;) {
      if (cpuMisfitOf(other, tensor).empty())
        return asFallback(assignScheme(tensor, other), wanted, misfit);
    }
    return asFallback(keptAssignment(tensor, {}), wanted, misfit);
  }

  std::vector<std::string> runtimes(const ExportInput& /*input*/) const override {
    if (spec().isGuessed()) return {};
    return {"transformers"};
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    constexpr std::int64_t kMapsAndState = 4 * (16 + 256) + 256;
    return mostFolderOverhead(source(), 6, kMapsAndState);
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    requireQuantized(input);
    const Scheme usual = commonestScheme(input);
    const std::string config = fmt::format(
        R"({{"quant_method": "bitsandbytes", "load_in_4bit": true, "_load_in_4bit": true,
             "load_in_8bit": false, "_load_in_8bit": false, "bnb_4bit_quant_type": "{}",
             "bnb_4bit_use_double_quant": {}, "bnb_4bit_compute_dtype": "{}",
             "bnb_4bit_quant_storage": "uint8", "llm_int8_skip_modules": {},
             "llm_int8_threshold": 6.0, "llm_int8_enable_fp32_cpu_offload": false,
             "llm_int8_has_fp16_weight": false}})",
        usual.type->name, usual.has(Flag::Nested), toString(source().type),
        jsonTextOf(skipListOf(spec(), modulesOf(input, [](const Scheme&) { return 1; }))));
    return layOutFolder(input, source(), declaring(config), bitsandbytesArrays, task);
  }

 private:
  /// transformers replaces only modules that are exactly nn.Linear or Conv1D.
  std::string_view whyNotFourBit(const TensorInfo& tensor) const {
    const TensorSpec own = layerOf(tensor);
    if (!own.whyFloat.empty()) return own.whyFloat;
    if (own.place.expert && !source().stacks.cutsKept)
      return "transformers stacks experts, which it cannot load in 4 bits";
    if (own.irregular) return "the model's code does not work with this layer in 4 bits";
    return {};
  }
};

std::string bitsandbytesModelRefusal(const Catalogue& model) {
  if (std::string reason = transformersRefusal(model); !reason.empty()) return reason;
  const ModelSpec& spec = specOf(model);
  if (!spec.obstacle().empty()) {
    return fmt::format("cannot be loaded in this format: {}; export it as simulated",
                       spec.obstacle());
  }
  const auto isRegular = [&](const TensorInfo& tensor) {
    const TensorSpec own = spec.of(tensor.name);
    return own.whyFloat.empty() && !own.irregular;
  };
  if (std::ranges::any_of(model.tensors, isRegular)) return {};
  return "has only layers of a kind that bitsandbytes leaves alone; export it as "
         "compressed-tensors";
}

Arranged arrangeForBitsandbytes(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement =
      std::make_shared<const Bitsandbytes>(openSourceFolder(source, task, kBitsandbytesExperts));
  Contents contents = contentsOf(arrangement->source().model);
  arrangement->fuseStacks(contents);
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
          .modelRefusal = bitsandbytesModelRefusal,
          .arrange = arrangeForBitsandbytes};
}

}  // namespace quantscope
