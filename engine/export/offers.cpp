#include "engine/export/offers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/targets/prepare.h"

namespace quantscope {
namespace {

constexpr std::array<std::string_view, 11> kTargetsByUse{
    "gguf", "onnx", "compressed-tensors", "mlx", "bitsandbytes", "uniq", "xgboost", "gptq",
    "awq",  "exl3", "simulated"};

/// The usual one comes first.
std::vector<std::string_view> namesOfSizes(const Target* target) {
  const std::string_view name = target ? target->name : "";
  if (name == "gguf") return {"Q4_K_M", "Q8_0", "Q6_K", "Q5_K_M", "Q3_K_M", "Q2_K"};
  if (name == "compressed-tensors") return {"W4A16", "W8A16", "FP8_DYNAMIC", "NVFP4A16"};
  if (name == "bitsandbytes") return {"nf4", "nf4:nested"};
  if (!target || name == "simulated") return {"int4", "int8", "int6", "int5", "int3", "int2"};

  std::vector<std::string_view> names;
  std::vector<int> widths{1, 7};  // Few want these.
  for (const std::string_view candidate : target->candidates) {
    const int bits = parseScheme(candidate).type->bits;
    if (std::ranges::count(widths, bits) > 0) continue;
    widths.push_back(bits);
    names.push_back(candidate);
  }
  return names;
}

Recipe recipeOfSize(std::string_view name, const PreparedModel& prepared) {
  const Target* target = targetNamed(prepared.preparation.target);
  const bool isPreset = target && std::ranges::count(target->presets, name) > 0;
  return isPreset ? target->presetRecipe(name, prepared) : Recipe{parseScheme(name)};
}

}  // namespace

std::string runtimesOfUsualSize(const ModelPointer& opened, const Target& target, Task& task) try {
  if (!target.arrange || opened->fixed) return {};
  // Converting a tokenizer takes long, and tells nothing more.
  if (target.name == "gguf") return std::string(target.runtimes);
  const ModelPointer prepared = prepare(opened, {.target = std::string(target.name)}, task);
  const Recipe recipe = recipeOfSize(usualSizeOf(&target), *prepared);
  std::vector<ResultPointer> planned;
  for (Assignment& assignment : assignSchemes(*prepared, recipe)) {
    auto result = std::make_shared<TensorResult>();
    result->tensor = planned.size();
    result->assignment = std::move(assignment);
    planned.push_back(std::move(result));
  }
  // An ONNX graph is simulated as one, which only the name of the file asks for.
  const bool isGraph = opened->catalogue().format == "ONNX";
  const ExportInput input{
      prepared, planned, {}, {isGraph ? "model.onnx" : ""}, recipe.defaultScheme};
  return fmt::format("{}", fmt::join(arrangementOf(*prepared)->runtimes(input), ", "));
} catch (const FileError&) {
  return {};
}

std::vector<TargetOffer> targetsOfferedFor(const ModelPointer& model, Task& task) {
  const ModelPointer opened = model->source ? model->source : model;
  std::vector<TargetOffer> offers;
  for (const Target& target : targetTable()) {
    task.advance(0);
    if (!target.modelRefusal(opened->catalogue()).empty()) continue;
    std::string runtimes = runtimesOfUsualSize(opened, target, task);
    if (!runtimes.empty()) offers.push_back({&target, std::move(runtimes)});
  }
  std::ranges::stable_sort(offers, {}, [](const TargetOffer& offer) {
    return std::ranges::find(kTargetsByUse, offer.target->name) - kTargetsByUse.begin();
  });
  return offers;
}

std::string usualSizeOf(const Target* target) { return std::string(namesOfSizes(target).front()); }

std::vector<SizeOffer> sizesOfferedFor(const ModelPointer& prepared) {
  std::vector<SizeOffer> offers;
  for (const std::string_view name : namesOfSizes(targetNamed(prepared->preparation.target))) {
    SizeOffer offer{std::string(name), recipeOfSize(name, *prepared), 0, offers.empty()};
    for (const Assignment& assignment :
         assignSchemes(*alignedFor(prepared, offer.recipe), offer.recipe)) {
      offer.bytes += assignment.bytes;
    }
    offers.push_back(std::move(offer));
  }
  std::ranges::stable_sort(offers, std::greater(), &SizeOffer::bytes);
  return offers;
}

}  // namespace quantscope
