// Folders of GPTQ and of AWQ's gemm layout. Both name a method, but hold codes from any encoder.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "engine/analysis/assignment.h"
#include "engine/architecture/module_path.h"
#include "engine/io/memory_source.h"
#include "engine/model/packed_words.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/fused_sets.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/folder/zero_point_arrays.h"
#include "engine/targets/rows.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {
namespace {

/// The sizes that the kernels of both take, the longest first.
constexpr std::array kGptqGroups{128, 64, 32};

/// The families that each loads. `./run interop int_folders` tries them all. GPTQModel wants other
/// names for the layers of Phi-3 and Mixtral, and transformers stacks routed experts.
constexpr std::string_view kTypesOfBothLoaders[] = {
    "gemma2", "gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"};
constexpr std::string_view kTypesOfGptqModel[] = {"gpt_oss", "llama4_text", "qwen3_moe"};
constexpr std::string_view kTypeOfTransformers = "phi3";
constexpr std::string_view kTypesThatGptqModelMisreads[] = {"mixtral", "phi3"};

/// GPTQModel gives each expert linear layers of its own. It cuts gpt-oss's stack in halves too,
/// although the rows of its gate and up projections take turns.
constexpr ExpertForm kGptqExperts[] = {
    {.modelTypes = "gpt_oss llama4 llama4_text qwen3_moe qwen3_5_moe qwen3_5_moe_text qwen3_vl_moe",
     .cutsKept = true}};

using PlaneExtents = std::span<const Extent>;

FolderArray groupScalesOf(const std::string& module, const Layout& layout) {
  const Matrix blocks{layout.matrix().rows, layout.blocksPerRow()};
  return derivedArray(
      module + ".scales", DataType::F16, {blocks.columns, blocks.rows},
      [blocks](PlaneExtents planes) { return transposedElements(planes[1], 2, blocks); });
}

std::vector<FolderArray> gptqArrays(const TensorInfo& tensor, const Fit& fit, DataType /*type*/) {
  const Layout layout(fit.scheme, fit.matrix);
  const std::string module(moduleOf(tensor.name));
  const int bits = fit.scheme.type->bits;
  const Matrix words{fit.matrix.rows, fit.matrix.columns * bits / 32};
  const auto groupOfInput = [size = layout.blockSize()](std::int64_t input, auto out) {
    for (std::int32_t& group : out) group = static_cast<std::int32_t>(input++ / size);
  };
  const Extent groups = computed<std::int32_t>(fit.matrix.columns, groupOfInput);
  return {derivedArray(
              module + ".qweight", DataType::I32, {words.columns, words.rows},
              [words](PlaneExtents planes) { return transposedElements(planes[0], 4, words); }),
          derivedArray(
              module + ".qzeros", DataType::I32, {layout.blocksPerRow(), words.rows * bits / 32},
              [layout](PlaneExtents planes) { return zeroPointWordsOf(layout, planes, 1); }),
          groupScalesOf(module, layout),
          derivedArray(module + ".g_idx", DataType::I32, {fit.matrix.columns},
                       [groups](PlaneExtents) { return Extent(groups); })};
}

std::vector<FolderArray> awqArrays(const TensorInfo& tensor, const Fit& fit, DataType /*type*/) {
  const Layout layout(fit.scheme, fit.matrix);
  const std::string module(moduleOf(tensor.name));
  const Matrix matrix = fit.matrix;
  const Matrix blocks{matrix.rows, layout.blocksPerRow()};
  return {derivedArray(module + ".qweight", DataType::I32, {matrix.columns, matrix.rows / 8},
                       [matrix](PlaneExtents planes) {
                         return awqWordsOfFields(fieldsOfStream(planes[0], 4), matrix);
                       }),
          derivedArray(module + ".qzeros", DataType::I32, {blocks.columns, matrix.rows / 8},
                       [layout, blocks](PlaneExtents planes) {
                         return awqWordsOfFields(zeroPointsOf(layout, planes), blocks);
                       }),
          groupScalesOf(module, layout)};
}

/// The layers of a folder, as its config names them.
struct GptqLayers {
  Scheme scheme;
  std::vector<std::string> quantized;
  std::vector<std::string> kept;  ///< Those that a loader would otherwise expect quantized.

  int groupSize() const { return scheme.grouping == Grouping::Row ? -1 : scheme.blockSize; }
};

nlohmann::ordered_json gptqSettings(const GptqLayers& layers) {
  nlohmann::ordered_json settings{{"quant_method", "gptq"},
                                  {"bits", layers.scheme.type->bits},
                                  {"group_size", layers.groupSize()},
                                  {"sym", !hasZeroPoints(layers.scheme)},
                                  {"desc_act", false},
                                  {"lm_head", false},
                                  {"checkpoint_format", "gptq"},
                                  {"pack_dtype", "int32"}};
  if (!layers.kept.empty()) settings["modules_in_block_to_quantize"].push_back(layers.quantized);
  return settings;
}

nlohmann::ordered_json awqSettings(const GptqLayers& layers) {
  nlohmann::ordered_json settings{{"quant_method", "awq"},
                                  {"bits", 4},
                                  {"group_size", layers.groupSize()},
                                  {"zero_point", true},
                                  {"version", "gemm"}};
  if (!layers.kept.empty()) settings["modules_to_not_convert"] = layers.kept;
  return settings;
}

struct GptqForm {
  ArraysOf arrays;
  nlohmann::ordered_json (*settings)(const GptqLayers& layers);
  /// It trusts GPTQ's zero points less 1 only in its own files. The form that stores them as they
  /// are would load there, but be misread by any runtime that does not know it.
  bool gptqModelTakesZeroPoints;
};

constexpr GptqForm kGptqForm{gptqArrays, gptqSettings, false};
constexpr GptqForm kAwqForm{awqArrays, awqSettings, true};

/// Why the words of either format cannot hold a matrix in this scheme, or nothing.
std::string wordMisfitOf(const Scheme& scheme, const TensorInfo& tensor) {
  const int fillsWords = 32 / std::gcd(32, scheme.type->bits);
  if (tensor.shape[0] % fillsWords != 0 || tensor.shape[1] % fillsWords != 0) {
    return fmt::format("the sides of {} × {} do not fill whole words", tensor.shape[0],
                       tensor.shape[1]);
  }
  if (scheme.blockSize == 0 || tensor.shape[1] % scheme.blockSize == 0) return {};
  return fmt::format("groups of {} do not divide rows of {}", scheme.blockSize, tensor.shape[1]);
}

class GptqFolder : public QuantizedFolder {
 public:
  GptqFolder(SourceFolder folder, GptqForm form) : QuantizedFolder(std::move(folder)), form_(form) {
    const std::vector<TensorInfo>& tensors = source().model->tensors();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (whyKept(tensors[i]).empty()) all_.tensors.push_back(i);
    }
  }

  std::span<const UniformSet> uniformSets() const override { return {&all_, 1}; }

  Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (const std::string_view reason = whyKept(tensor); !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    Scheme scheme = withoutFreeOffsets(wanted);
    scheme.scale = ScaleType::F16;
    std::string misfit = wordMisfitOf(scheme, tensor);
    if (misfit.empty()) {
      Assignment assignment = withPackedZeroPoints(assignScheme(tensor, scheme));
      if (assignment.scheme && scheme != wanted) {
        assignment.reason =
            scheme.type != wanted.type ? kWholeZeroPoints : "this format's scales are float16";
      }
      return assignment;
    }
    const int longest = scheme.blockSize;
    for (const int size : kGptqGroups) {
      scheme.blockSize = size;
      if (size < longest && wordMisfitOf(scheme, tensor).empty())
        return asFallback(withPackedZeroPoints(assignScheme(tensor, scheme)), wanted,
                          std::move(misfit));
    }
    return asFallback(keptAssignment(tensor, {}), wanted, std::move(misfit));
  }

  std::vector<std::string> runtimes(const ExportInput& input) const override {
    const std::optional<ModelConfig>& config = source().config;
    if (!config || !config->isCausalLm()) return {};
    const std::string& type = config->modelType;
    const bool inBoth = std::ranges::count(kTypesOfBothLoaders, type) > 0;
    const auto isAsymmetric = [](const ResultPointer& result) {
      return result->assignment.scheme && hasZeroPoints(*result->assignment.scheme);
    };
    std::vector<std::string> names;
    if ((inBoth || std::ranges::count(kTypesOfGptqModel, type) > 0) &&
        (form_.gptqModelTakesZeroPoints || std::ranges::none_of(input.results, isAsymmetric))) {
      names.emplace_back("GPTQModel");
    }
    if (inBoth || type == kTypeOfTransformers) names.emplace_back("transformers");
    return names;
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    // A g_idx, and for a symmetric scheme a zero point for each group of 32 or more.
    std::int64_t unplanned = 0;
    for (const std::size_t i : all_.tensors) {
      const TensorInfo& tensor = source().model->tensors()[i];
      const std::int64_t matrices =
          std::max<std::int64_t>(1, std::ssize(source().stacks.piecesOf(tensor, true)));
      const std::int64_t inputs = tensor.turn ? tensor.turn->shape.back() : tensor.shape.back();
      unplanned += 4 * matrices * inputs + tensor.elements() / inputs * ceilDiv(inputs, 32);
    }
    return mostFolderOverhead(source(), 4, 0) + unplanned;
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    requireQuantized(input);
    GptqLayers layers;
    for (const ResultPointer& result : input.results) {
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      const OptionalScheme& scheme = result->assignment.scheme;
      const TensorSpec own = layerOf(tensor);
      if (scheme) layers.scheme = *scheme;
      if (own.kind != ModuleKind::Linear || own.place.role == LayerRole::Head) continue;
      std::vector<std::string>& modules = scheme ? layers.quantized : layers.kept;
      const auto pieces = source().stacks.piecesOf(tensor, scheme.has_value());
      for (const ExpertPiece& piece : pieces) modules.emplace_back(moduleOf(piece.name));
      if (pieces.empty()) modules.emplace_back(moduleOf(spec().unwrapped(tensor.name)));
    }
    nlohmann::ordered_json settings = form_.settings(layers);
    for (const std::string& module : layers.kept)  // GPTQModel reads only this list of them.
      settings["dynamic"]["-:" + escapedPattern(module) + "$"] = nlohmann::ordered_json::object();
    const std::string text =
        settings.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return layOutFolder(input, source(), declaring(text), form_.arrays, task);
  }

 private:
  std::string_view whyKept(const TensorInfo& tensor) const {
    const TensorSpec own = layerOf(tensor);
    if (!own.whyFloat.empty()) return own.whyFloat;
    if (own.besideDecoder || !own.place.depth || !isLayerMatrix(tensor))
      return "this format's loaders quantize only the linear layers of the decoder's stack";
    return {};
  }

  GptqForm form_;
  UniformSet all_{.reason = "this format has one scheme for all layers, which is that of"};
};

template <const GptqForm& kForm>
Arranged arrangeGptqFolder(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement =
      std::make_shared<const GptqFolder>(openSourceFolder(source, task, kGptqExperts), kForm);
  Contents contents = contentsOf(arrangement->source().model);
  markFusedSets(contents);
  arrangement->fuseStacks(contents);
  std::vector<std::string> notices = arrangement->notices();
  const std::optional<ModelConfig>& config = arrangement->source().config;
  if (config && std::ranges::count(kTypesThatGptqModelMisreads, config->modelType) > 0) {
    notices.emplace_back(
        "do not load this export with GPTQModel's own loader, which expects other names for this "
        "family's layers, and may give wrong outputs and no error");
  }
  return {std::move(contents), arrangement, std::move(notices)};
}

std::string gptqGroupRefusal(const Scheme& scheme) {
  const bool fits =
      scheme.grouping == Grouping::Row || std::ranges::count(kGptqGroups, scheme.blockSize) > 0;
  return fits ? "" : "it has a scale for each row, or for each 32, 64 or 128 weights";
}

std::string gptqRefusal(const Scheme& scheme) {
  const int bits = scheme.type->bits;
  if (isPlainInteger(scheme) && (bits <= 4 || bits == 8)) return gptqGroupRefusal(scheme);
  return "it has only integers of 2, 3, 4 and 8 bits";
}

std::string awqRefusal(const Scheme& scheme) {
  if (isPlainInteger(scheme) && scheme.type->bits == 4) return gptqGroupRefusal(scheme);
  return "it has only integers of 4 bits";
}

}  // namespace

Target gptqTarget() {
  return {.name = "gptq",
          .summary = "A folder whose layers all have one integer scheme, in GPTQ's layout",
          .runtimes = "GPTQModel, transformers",
          .candidates = {"int4:b128", "int4:b64", "int4", "uint4", "uint4:b64", "uint4:b32",
                         "int8:b128", "uint8", "int3:b128", "uint3", "int2", "uint2:b32"},
          .refusal = gptqRefusal,
          .modelRefusal = linearLayersRefusal,
          .arrange = arrangeGptqFolder<kGptqForm>};
}

Target awqTarget() {
  return {.name = "awq",
          .summary = "A folder whose layers all have one 4-bit scheme, in AWQ's layout",
          .runtimes = "GPTQModel, transformers",
          .candidates = {"uint4", "uint4:b64", "uint4:b32", "int4:b128"},
          .refusal = awqRefusal,
          .modelRefusal = linearLayersRefusal,
          .arrange = arrangeGptqFolder<kAwqForm>};
}

}  // namespace quantscope
