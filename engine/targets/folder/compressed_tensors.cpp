// A folder in the convention of compressed-tensors.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/model/packed_words.h"
#include "engine/readers/quantized/scaled_values.h"
#include "engine/targets/folder/compressed_config.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/fused_sets.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/folder/vllm.h"
#include "engine/targets/folder/zero_point_arrays.h"
#include "engine/targets/rows.h"
#include "engine/text.h"
#include "kernels/families/scaled_blocks/w8a8.h"
#include "kernels/families/zero_points/zero_points.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

using enum DataType;

/// The sizes of an integer group that vLLM's usual kernel takes.
constexpr std::array kKernelGroups{128, 64, 32};

/// vLLM takes a matrix for each expert in all of these, and transformers in all but the last row.
constexpr ExpertForm kCompressedExperts[] = {
    {.modelTypes = "llama4 llama4_text", .cutsKept = true},
    {.modelTypes = "qwen3_moe qwen3_5_moe qwen3_5_moe_text"},
    {.modelTypes = "granitemoe granitemoeshared qwen3_vl_moe"}};

/// transformers loads their experts only as the checkpoint stacks them, and so unquantized.
bool hasExpertsForVllmAlone(const SourceFolder& source) {
  const auto types = partsOf(std::ranges::rbegin(kCompressedExperts)->modelTypes, " ");
  return !source.stacks.pieces.empty() && std::ranges::count(types, source.config->modelType) > 0;
}

bool isInteger(const Scheme& scheme) { return compressedFormOf(scheme)->codes == I32; }

std::string refusal(const Scheme& scheme) {
  if (!compressedFormOf(scheme)) {
    return "it has only integers of 4 and 8 bits, fp8_e4m3, nvfp4, mxfp4 and the W8A8 schemes";
  }
  if (isInteger(scheme) && scheme.grouping == Grouping::Tensor) {
    return "its integers have a scale for each row or block";
  }
  if (compressedFormOf(scheme)->codes == F8E4M3 && scheme.grouping == Grouping::Block) {
    return "its FP8 has a scale for each tensor, row or tile";
  }
  return {};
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
  if (hasZeroPoints(scheme) && tensor.shape[0] * scheme.type->bits % 32 != 0)
    return fmt::format("the zero points of {} rows do not fill whole words", tensor.shape[0]);
  // A reader could not tell the width of shorter rows' codes from their words.
  constexpr std::int64_t kShortestRow = 32;
  if (isInteger(scheme) && columns < kShortestRow)
    return fmt::format("rows of {} are too short to pack", columns);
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
  const CompressedForm& form = *compressedFormOf(scheme);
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
  using Planes = std::span<const Extent>;
  if (form.codes == I8) {
    arrays.front() = derivedArray(name, I8, tensor.shape,
                                  [](Planes planes) { return withSignsFlipped(planes.front()); });
  }
  if (hasZeroPoints(scheme)) {
    const Matrix words{layout.blocksPerRow(), rows * scheme.type->bits / 32};
    arrays.push_back(derivedArray(
        name + "_zero_point", I32, {words.columns, words.rows}, [layout, words](Planes planes) {
          return transposedElements(zeroPointWordsOf(layout, planes, 0), 4, words);
        }));
  }
  if (isInteger(scheme)) {
    arrays.push_back(constantArray(name + "_shape", I64, std::as_bytes(std::span(tensor.shape))));
  } else if (hasTensorScale(scheme)) {
    arrays.push_back(planeArray(name + "_global_scale", F32, {1}, layout, "tensor_scale"));
  }
  return arrays;
}

bool isFloat4(const Scheme& scheme) { return compressedFormOf(scheme)->codes == U8; }

/// transformers stacks routed experts as it loads them, and passes over these schemes' further
/// scales and zero points. Nor does it quantize the inputs of a stack.
bool suitsStacking(const Scheme& scheme) {
  return !hasTensorScale(scheme) && scheme.grouping != Grouping::Tile && !hasZeroPoints(scheme) &&
         !quantizesInputs(scheme);
}

/// The schemes that a config tells apart, in the order of their first tensors.
class SchemeGroups {
 public:
  /// From 1 on.
  std::size_t add(const Scheme& scheme) {
    const auto isAlike = [&](const Scheme& known) { return storedAlike(known, scheme); };
    const auto number = static_cast<std::size_t>(std::ranges::find_if(all, isAlike) - all.begin());
    if (number == all.size()) all.push_back(scheme);
    return number + 1;
  }

  std::vector<Scheme> all;
};

/// What transformers has to load. It treats routed experts apart from the other layers.
struct Mixture {
  Mixture(const ExportInput& input, const QuantizedFolder& folder) {
    // Where transformers gives each expert layers of its own, they are like any others.
    const bool areOrdinary = folder.source().stacks.cutsKept;
    for (const ResultPointer& result : input.results) {
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      const OptionalScheme& scheme = result->assignment.scheme;
      const TensorSpec own = scheme ? folder.layerOf(tensor) : folder.spec().of(tensor.name);
      const bool isExpert = own.place.expert && !areOrdinary;
      if (scheme) (isExpert ? experts : dense).add(*scheme);
      keepsExperts |= !scheme && isExpert && own.kind == ModuleKind::Linear;
    }
  }

  SchemeGroups dense;
  SchemeGroups experts;
  bool keepsExperts = false;
};

class CompressedTensors : public QuantizedFolder {
 public:
  explicit CompressedTensors(SourceFolder folder)
      : QuantizedFolder(std::move(folder)), inVllm_(whyNotInVllm(*source().model, {}).empty()) {
    UniformSet dense{.reason =
                         "transformers loads this model only in one scheme, which is that of"};
    UniformSet experts{.reason =
                           "transformers loads all routed experts in one scheme, which is that of"};
    const std::vector<TensorInfo>& tensors = source().model->tensors();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const TensorSpec own = layerOf(tensors[i]);
      if (own.whyFloat.empty()) (own.place.expert ? experts : dense).tensors.push_back(i);
    }
    hasRoutedExperts_ = !experts.tensors.empty();
    if (spec().loadsPlainWeights()) uniformSets_.push_back(std::move(dense));
    if (hasRoutedExperts_ && !inVllm_) uniformSets_.push_back(std::move(experts));
  }

  std::span<const UniformSet> uniformSets() const override { return uniformSets_; }

  bool suitsPlans(const Scheme& scheme) const override {
    if (isFloat4(scheme) && source().type != BF16) return false;
    return !hasRoutedExperts_ || (suitsStacking(scheme) && (!inVllm_ || suitsVllmExperts(scheme)));
  }

  std::vector<std::string> runtimes(const ExportInput& input) const override {
    std::vector<std::string> names;
    if (whyNotInVllm(*input.model, input.results).empty()) names.emplace_back("vLLM");
    if (!spec().isGuessed() && whyNotInTransformers(Mixture(input, *this)).empty())
      names.emplace_back("transformers");
    return names;
  }

  Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const override {
    Assignment assignment = fittingAssignment(tensor, wanted);
    if (!assignment.scheme || !isStackForVllmAlone(tensor, *assignment.scheme))
      return withPackedZeroPoints(assignment);
    const std::string why =
        inVllm_ ? whyNoVllmExpert(*assignment.scheme, tensor.shape, *source().config)
                : whyNotInVllm(*source().model, {});
    if (why.empty()) return assignment;
    return keptAssignment(tensor,
                          "transformers would not load these experts so, nor would vLLM: " + why);
  }

  /// transformers does not refuse such a folder, but runs it with wrong experts.
  std::string whyOnlyOnRequest(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (!source().stacks.pieces.contains(tensor.name)) return {};
    const OptionalScheme scheme = assign(tensor, wanted).scheme;
    if (!scheme || !isStackForVllmAlone(tensor, *scheme)) return {};
    return "transformers would misread these experts; a rule or a preset such as W4A16 quantizes "
           "them for vLLM alone";
  }

  Assignment fittingAssignment(const TensorInfo& tensor, const Scheme& wanted) const {
    if (const std::string_view reason = layerOf(tensor).whyFloat; !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    const Scheme scheme = asStored(wanted);
    std::string misfit = misfitOf(scheme, tensor);
    if (misfit.empty()) {
      Assignment assignment = assignScheme(tensor, scheme);
      if (assignment.scheme && scheme.type != wanted.type) {
        assignment.reason = kWholeZeroPoints;
      } else if (assignment.scheme && scheme.scale != wanted.scale) {
        assignment.reason = "the loader holds scales in the model's type";
      }
      return assignment;
    }
    std::vector<Scheme> others = fallbacksOf(scheme);
    // One odd layer would otherwise widen all the others.
    if (spec().loadsPlainWeights())
      std::erase_if(others, [&](const Scheme& other) { return other.type != scheme.type; });
    const auto fitting = std::ranges::find_if(
        others, [&](const Scheme& other) { return misfitOf(other, tensor).empty(); });
    return asFallback(
        fitting != others.end() ? assignScheme(tensor, *fitting) : keptAssignment(tensor, {}),
        wanted, std::move(misfit));
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    constexpr std::int64_t kShapeBytes = 16;
    constexpr std::int64_t kGroupsBytes = 16'384;
    return mostFolderOverhead(source(), 4, kShapeBytes) + kGroupsBytes;
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    requireQuantized(input);
    const Mixture mixture(input, *this);
    requireRuntime(input, mixture);
    SchemeGroups groups;
    const std::vector<NamedModule> modules =
        modulesOf(input, [&](const Scheme& scheme) { return groups.add(scheme); });
    const bool dequantize =
        mixture.dense.all.size() <= 1 && (needsDequantize(mixture) || prefersDequantize());
    return layOutFolder(input, source(),
                        declaring(compressedConfig(spec(), modules, groups.all, dequantize)),
                        arraysOf, task);
  }

 private:
  /// Whether transformers loads this stack of experts if it is kept, but not in this scheme.
  bool isStackForVllmAlone(const TensorInfo& tensor, const Scheme& scheme) const {
    const ExpertStacks& stacks = source().stacks;
    if (stacks.cutsKept || !stacks.pieces.contains(tensor.name)) return false;
    return hasExpertsForVllmAlone(source()) || !suitsStacking(scheme);
  }

  /// Only then does the library cast FP4, which it decodes to bfloat16, to the model's type.
  bool needsDequantize(const Mixture& mixture) const {
    return spec().loadsPlainWeights() ||
           (source().type != BF16 && std::ranges::any_of(mixture.dense.all, isFloat4));
  }

  /// That way depends on no layer's name or class, which is the safest where they are guessed. It
  /// fails on a frozen batch norm, whose weight is no parameter.
  bool prefersDequantize() const {
    const auto isStatistic = [](const TensorInfo& any) {
      return any.name.ends_with(".running_var");
    };
    return spec().isGuessed() && std::ranges::none_of(source().model->tensors(), isStatistic);
  }

  /// The cause and the way round, or nothing.
  std::string whyNotInTransformers(const Mixture& mixture) const {
    if (!spec().obstacle().empty())
      return fmt::format("{}; export it as simulated", spec().obstacle());
    if (spec().convertsWeights()) {
      return "transformers cannot split or join this family's weights in such a folder; export it "
             "as bitsandbytes";
    }
    if (hasExpertsForVllmAlone(source()) && !mixture.experts.all.empty())
      return "transformers loads this family's experts only unquantized; keep them with a rule";
    if (mixture.keepsExperts)
      return "transformers cannot load kept experts; give them a scheme that fits";
    if (mixture.experts.all.size() > 1 ||
        !std::ranges::all_of(mixture.experts.all, suitsStacking)) {
      return "transformers needs all routed experts in one scheme, and that neither nvfp4 nor in "
             "tiles, nor with zero points or W8A8; give them int4 or int8";
    }
    if (needsDequantize(mixture) && mixture.dense.all.size() > 1) {
      return fmt::format(
          "transformers mixes FP4 with other schemes only in a bfloat16 model, and this is {}; use "
          "int4 in its place",
          toString(source().type));
    }
    return {};
  }

  void requireRuntime(const ExportInput& input, const Mixture& mixture) const {
    const std::string reason = whyNotInTransformers(mixture);
    if (reason.empty() || spec().isGuessed()) return;
    const std::string vllm = whyNotInVllm(*input.model, input.results);
    if (vllm.empty()) return;
    throw FileError(input.subject,
                    fmt::format("no runtime would load it: {} (nor would vLLM: {})", reason, vllm));
  }

  /// The loader casts scales to the model's type. Codes are chosen against scales that survive it.
  Scheme asStored(Scheme scheme) const {
    scheme = withoutFreeOffsets(scheme);
    scheme.set(Flag::Planar, std::ranges::count(scheme.type->flags, Flag::Planar) > 0);
    if (!compressedFormOf(scheme)->scales) scheme.scale = modelScaleType();
    return scheme;
  }

  bool inVllm_;  ///< Whether vLLM has the architecture.
  bool hasRoutedExperts_ = false;
  std::vector<UniformSet> uniformSets_;
};

/// The library's own names, and the scheme of each.
constexpr std::string_view kCompressedPresets[] = {"W4A16", "W4A16_ASYM",  "W8A16",
                                                   "W8A8",  "FP8_DYNAMIC", "NVFP4A16"};
constexpr std::string_view kCompressedPresetSchemes[] = {"int4:b128", "uint4",    "int8:b128",
                                                         "w8a8_int8", "w8a8_fp8", "nvfp4"};
static_assert(std::size(kCompressedPresets) == std::size(kCompressedPresetSchemes));

Recipe compressedPresetRecipe(std::string_view name, const PreparedModel& /*model*/) {
  const auto* const preset =
      std::ranges::find(kCompressedPresets, presetAmong(kCompressedPresets, name));
  if (preset == std::end(kCompressedPresets)) {
    throw SchemeError(fmt::format("there is no preset {}; those of compressed-tensors are {}", name,
                                  fmt::join(kCompressedPresets, ", ")));
  }
  return {.defaultScheme = parseScheme(kCompressedPresetSchemes[preset - kCompressedPresets]),
          .preset = std::string(*preset)};
}

Arranged arrange(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement =
      std::make_shared<const CompressedTensors>(openSourceFolder(source, task, kCompressedExperts));
  Contents contents = contentsOf(arrangement->source().model);
  markFusedSets(contents);
  arrangement->fuseStacks(contents);
  std::vector<std::string> notices = arrangement->notices();
  if (const SourceFolder& folder = arrangement->source(); hasExpertsForVllmAlone(folder)) {
    const bool isGranite = folder.config->modelType.starts_with("granite");
    notices.push_back(fmt::format(
        "a preset, or a rule for '{}', quantizes this family's routed experts for vLLM alone; "
        "transformers then runs with random ones in their place",
        isGranite ? "*put_linear.weight" : "*.experts.*"));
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
          .modelRefusal = linearLayersRefusal,
          .arrange = arrange,
          .presets = kCompressedPresets,
          .presetRecipe = compressedPresetRecipe};
}

}  // namespace quantscope
