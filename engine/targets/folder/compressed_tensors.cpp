// A folder in the convention of compressed-tensors, with quantized weights and plain activations.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/architecture/place.h"
#include "engine/io/json_file.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/fused_sets.h"
#include "engine/targets/folder/linear_layers.h"
#include "engine/targets/rows.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

using enum DataType;

/// How the convention stores one of our schemes.
struct Form {
  std::string_view scheme;
  std::string_view format;
  std::string_view numbers;
  std::string_view codesKey;  ///< What follows the weight's name.
  DataType codes;
  std::optional<DataType> scales;  ///< Nothing for the model's own type.
};

constexpr Form kForms[] = {
    {"int4", "pack-quantized", "int", "_packed", I32, {}},
    {"int8", "pack-quantized", "int", "_packed", I32, {}},
    {"fp8_e4m3", "naive-quantized", "float", "", F8E4M3, {}},
    {"nvfp4", "nvfp4-pack-quantized", "float", "_packed", U8, F8E4M3},
    {"mxfp4", "mxfp4-pack-quantized", "float", "_packed", U8, U8},
};

/// The sizes of an integer group that vLLM's usual kernel takes.
constexpr std::array kKernelGroups{128, 64, 32};

const Form* formOf(const Scheme& scheme) {
  const auto* const found = std::ranges::find(kForms, scheme.type->name, &Form::scheme);
  return found == std::end(kForms) ? nullptr : found;
}

bool isInteger(const Scheme& scheme) { return formOf(scheme)->codes == I32; }

std::string refusal(const Scheme& scheme) {
  if (!formOf(scheme)) return "it has only int4, int8, fp8_e4m3, nvfp4 and mxfp4";
  if (scheme.has(Flag::Asymmetric)) return "it stores whole zero points, not free offsets";
  if (isInteger(scheme) && scheme.grouping == Grouping::Tensor) {
    return "its integers have a scale for each row or block";
  }
  if (formOf(scheme)->codes == F8E4M3 && scheme.grouping == Grouping::Block) {
    return "its FP8 has a scale for each tensor, row or tile";
  }
  return {};
}

std::string_view runtimesOf(const Scheme& scheme) {
  const bool unusualGroup = formOf(scheme) && isInteger(scheme) && scheme.blockSize > 0 &&
                            std::ranges::count(kKernelGroups, scheme.blockSize) == 0;
  return unusualGroup ? "transformers" : "vLLM, transformers";
}

/// Why the runtime cannot take a matrix in this scheme, or nothing.
std::string misfitOf(const Scheme& scheme, const TensorInfo& tensor) {
  const std::int64_t columns = tensor.shape[1];
  if (scheme.grouping == Grouping::Tile) {
    // Tiles may not reach from one part of a fused matrix into the next.
    const bool fits =
        columns % kTileSize == 0 && (!tensor.fusedSet || tensor.shape[0] % kTileSize == 0);
    return fits ? ""
                : fmt::format("tiles of {} do not divide {} × {}", kTileSize, tensor.shape[0],
                              columns);
  }
  if (scheme.blockSize > 0 && columns % scheme.blockSize != 0) {
    return fmt::format("groups of {} do not divide rows of {}", scheme.blockSize, columns);
  }
  const bool fillsWords = !isInteger(scheme) || columns * scheme.type->bits % 32 == 0;
  return fillsWords ? "" : fmt::format("rows of {} do not fill whole words", columns);
}

/// What to try when `scheme` does not fit, the closest first.
std::vector<Scheme> fallbacksOf(const Scheme& scheme) {
  std::vector<Scheme> schemes;
  Scheme other = scheme;
  if (isInteger(scheme)) {
    for (const int size : kKernelGroups) {
      other.blockSize = size;
      if (size < scheme.blockSize) schemes.push_back(other);
    }
    other.type = parseScheme("int8").type;
  } else if (scheme.grouping != Grouping::Tile) {
    return {};
  }
  other.grouping = Grouping::Row;
  other.blockSize = 0;
  schemes.push_back(other);
  return schemes;
}

std::vector<FolderArray> arraysOf(const TensorInfo& tensor, const Fit& fit, DataType modelType) {
  const Scheme& scheme = fit.scheme;
  const Form& form = *formOf(scheme);
  const Layout layout(scheme, fit.matrix);
  const std::int64_t rows = tensor.shape[0];
  const std::int64_t codesPerRow = tensor.shape[1] * scheme.type->bits / 8 / bytesOf(form.codes);
  std::vector scaleShape{scheme.grouping == Grouping::Tile ? ceilDiv(rows, kTileSize) : rows,
                         layout.blocksPerRow()};
  if (scheme.grouping == Grouping::Tensor) scaleShape = {1};

  const std::string& name = tensor.name;
  std::vector<FolderArray> arrays{
      planeArray(name + std::string(form.codesKey), form.codes, {rows, codesPerRow}, layout,
                 "codes"),
      planeArray(name + "_scale", form.scales.value_or(modelType), scaleShape, layout, "scales")};
  if (isInteger(scheme)) {
    arrays.push_back(constantArray(name + "_shape", I64, std::as_bytes(std::span(tensor.shape))));
  } else if (hasTensorScale(scheme)) {
    arrays.push_back(planeArray(name + "_global_scale", F32, {1}, layout, "tensor_scale"));
  }
  return arrays;
}

/// The members of a group but for its targets.
std::string describe(const Scheme& scheme) {
  const Form& form = *formOf(scheme);
  std::string grouping = R"("tensor")";
  if (scheme.grouping == Grouping::Row) grouping = R"("channel")";
  if (scheme.grouping == Grouping::Tile) {
    grouping = fmt::format(R"("block", "block_structure": [{0}, {0}])", kTileSize);
  }
  if (scheme.grouping == Grouping::Block) {
    grouping = fmt::format(R"("{}", "group_size": {})",
                           hasTensorScale(scheme) ? "tensor_group" : "group", scheme.blockSize);
  }
  if (form.scales)
    grouping += fmt::format(R"(, "scale_dtype": "torch.{}")", toString(*form.scales));
  return fmt::format(
      R"("format": "{}", "input_activations": null, "output_activations": null, "weights":
         {{"num_bits": {}, "type": "{}", "symmetric": true, "dynamic": false, "strategy": {}}})",
      form.format, scheme.type->bits, form.numbers, grouping);
}

/// Spells a module for the config. A checkpoint of a bare model may be loaded under a head, which
/// puts a prefix before its names.
class ModuleNames {
 public:
  explicit ModuleNames(const Model& model)
      : bare_(std::ranges::any_of(model.tensors(), [](const TensorInfo& tensor) {
          const std::string first = tensor.name.substr(0, tensor.name.find('.'));
          return first == "h" || first == "layers" || first == "encoder" || first == "decoder";
        })) {}

  std::string exactly(const std::string& module) const {
    return bare_ && module.find('.') != module.npos ? pattern(module) + "$" : module;
  }

  /// transformers finds the experts' scheme only by such a pattern.
  std::string targetFor(const TensorInfo& weight) const {
    const std::string experts = expertsOf(weight.name);
    return experts.empty() ? exactly(moduleOf(weight)) : pattern(experts) + R"(\d+\.\w+$)";
  }

 private:
  std::string pattern(const std::string& start) const {
    return (bare_ ? R"(re:(.*\.)?)" : "re:") + patternFor(start);
  }

  bool bare_;
};

std::string quantizationConfig(const Analyzed& analyzed, const SourceFolder& source) {
  struct Group {
    std::string_view format;
    std::vector<std::string> targets;
  };
  const ModuleNames names(*analyzed.model);
  std::map<std::string, Group> groups;
  for (const ResultPointer& result : analyzed.results) {
    const Choice& scheme = result->assignment.scheme;
    if (!scheme) continue;
    Group& group = groups[describe(*scheme)];
    group.format = formOf(*scheme)->format;
    std::string target = names.targetFor(analyzed.model->tensors()[result->tensor]);
    if (group.targets.empty() || group.targets.back() != target) {
      group.targets.push_back(std::move(target));
    }
  }
  // In a mixture no group names the class, which vLLM may prefer to the parts of a fused layer.
  if (groups.size() == 1) groups.begin()->second.targets = {"Linear"};

  std::string_view format = groups.begin()->second.format;
  std::string members;
  for (int number = 0; const auto& [description, group] : groups) {
    if (group.format != format) format = "mixed-precision";
    members += fmt::format(R"({}"group_{}": {{"targets": {}, {}}})", members.empty() ? "" : ", ",
                           number++, jsonTextOf(group.targets), description);
  }
  std::vector<std::string> ignored = keptModules(analyzed, source);
  for (std::string& module : ignored) module = names.exactly(module);
  return fmt::format(
      R"({{"quant_method": "compressed-tensors", "quantization_status": "compressed",
           "format": "{}", "config_groups": {{{}}}, "ignore": {}, "kv_cache_scheme": null,
           "sparsity_config": {{}}, "transform_config": {{}}}})",
      format, members, jsonTextOf(ignored));
}

class CompressedTensors : public QuantizedFolder {
 public:
  using QuantizedFolder::QuantizedFolder;

  Assignment assign(const TensorInfo& tensor, const Choice& wanted,
                    const std::string& whyKept) const override {
    if (!wanted) return keptAssignment(tensor, whyKept);
    if (const std::string_view reason = whyNotLinear(tensor); !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    const Scheme scheme = asStored(*wanted);
    std::string misfit = misfitOf(scheme, tensor);
    if (misfit.empty()) {
      Assignment assignment = assignScheme(tensor, scheme);
      if (assignment.scheme && scheme.scale != wanted->scale) {
        assignment.reason = "the loader holds scales in the model's type";
      }
      return assignment;
    }
    const std::vector<Scheme> others = fallbacksOf(scheme);
    const auto fitting = std::ranges::find_if(
        others, [&](const Scheme& other) { return misfitOf(other, tensor).empty(); });
    return asFallback(
        fitting != others.end() ? assignScheme(tensor, *fitting) : keptAssignment(tensor, {}),
        *wanted, std::move(misfit));
  }

  std::int64_t mostOverhead(const Model& /*model*/) const override {
    constexpr std::int64_t kShapeBytes = 16;
    constexpr std::int64_t kGroupsBytes = 16'384;
    return mostFolderOverhead(source(), 3, kShapeBytes) + kGroupsBytes;
  }

  Blueprint layOut(const Analyzed& analyzed, Task& task) const override {
    requireQuantized(analyzed);
    const auto arrays = [&](const TensorInfo& tensor, const TensorResult& result) {
      return arraysOf(tensor, *result.fit, source().type);
    };
    return layOutFolder(analyzed, source(), declaring(quantizationConfig(analyzed, source())),
                        arrays, task);
  }

 private:
  /// The loader casts scales to the model's type. Codes are chosen against scales that survive it.
  Scheme asStored(Scheme scheme) const {
    scheme.set(Flag::Planar, std::ranges::count(scheme.type->flags, Flag::Planar) > 0);
    if (formOf(scheme)->scales) return scheme;
    scheme.scale = ScaleType::F32;
    if (source().type == F16) scheme.scale = ScaleType::F16;
    if (source().type == BF16) scheme.scale = ScaleType::BF16;
    return scheme;
  }
};

std::string modelRefusal(const Catalogue& model) {
  if (std::string reason = transformersRefusal(model); !reason.empty()) return reason;
  if (!usesConv1d(model)) return {};
  return "has GPT-2's Conv1D layers, which compressed-tensors does not quantize; export it as "
         "bitsandbytes, gguf or simulated";
}

Arranged arrange(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement =
      std::make_shared<const CompressedTensors>(openSourceFolder(source, task));
  Contents contents = contentsOf(arrangement->source().model);
  markFusedSets(contents);
  std::vector<std::string> notices = arrangement->notices();
  const auto isExpert = [](const StoredTensor& any) { return !expertsOf(any.info.name).empty(); };
  if (std::ranges::any_of(contents.tensors, isExpert)) {
    notices.emplace_back(
        "transformers loads routed experts rightly only if all of them have one scheme, and that "
        "is neither nvfp4 nor in tiles; other choices are for vLLM");
  }
  return {std::move(contents), arrangement, std::move(notices)};
}

}  // namespace

Target compressedTensorsTarget() {
  return {.name = "compressed-tensors",
          .summary = "A folder with integer, FP8 or FP4 layers, in any mixture",
          .runtimes = "vLLM, transformers",
          .candidates = {"int4:b128", "int4:b64", "int4", "int8:row", "int8:b128", "fp8_e4m3:row",
                         "nvfp4", "mxfp4"},
          .refusal = refusal,
          .modelRefusal = modelRefusal,
          .arrange = arrange,
          .runtimesOf = runtimesOf};
}

}  // namespace quantscope
