#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <utility>

#include "engine/readers/quantized/bare_codes.h"
#include "engine/readers/quantized/conventions.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Mentions = std::initializer_list<std::string_view>;

/// Where the first of `words` that `text` holds starts.
std::size_t findAnyOf(std::string_view text, Mentions words) {
  for (const std::string_view word : words) {
    if (const std::size_t at = text.find(word); at != std::string_view::npos) return at;
  }
  return std::string_view::npos;
}

bool hasAnyOf(std::string_view text, Mentions words) {
  return findAnyOf(text, words) != std::string_view::npos;
}

/// With its last separator. Some libraries make the weight a module, as in "fc.weight._scale".
std::string_view moduleOfCodes(std::string_view name) {
  constexpr std::string_view kWeight = ".weight.";
  const std::size_t weight = name.find(kWeight);
  return name.substr(0, weight != name.npos ? weight + 1 : name.find_last_of("./") + 1);
}

std::size_t findScaleWord(std::string_view leaf) {
  return findAnyOf(leaf, {"scale", "absmax", "codebook", "qzeros", "SCB", "suh"});
}

bool namesCodes(std::string_view leaf) {
  return hasAnyOf(leaf, {"weight", "kernel", "codes", "blocks", "trellis", "W_q"});
}

bool mayBeCodes(const TensorInfo& tensor, std::string_view leaf) {
  if (!tensor.note.empty() || tensor.elements() == 0 || tensor.shape.empty() ||
      tensor.type == DataType::Bool || (isFloating(tensor.type) && bytesOf(tensor.type) > 1) ||
      tensor.typeName.starts_with("complex") || findScaleWord(leaf) != leaf.npos) {
    return false;
  }
  if (hasAnyOf(leaf, {"zero", "shape", "idx", "quant_", "format"})) return false;
  // Masks and tables of indices are integers in any model.
  return namesCodes(leaf) ||
         (tensor.shape.size() > 1 && tensor.type != DataType::I64 && leaf != "bias" &&
          leaf != "mask" && !hasAnyOf(leaf, {"_mask", "_ids", "index", "indices_", "2eid"}));
}

/// Scales whose codes are gone would otherwise pass for ordinary tensors of a whole model.
void markOrphanedScales(const Checkpoint& checkpoint, TensorInfo& tensor) {
  constexpr std::pair<std::string_view, std::string_view> kCodesOf[] = {{".suh", ".trellis"},
                                                                        {".qzeros", ".qweight"}};
  for (const auto& [scales, codes] : kCodesOf) {
    if (!tensor.name.ends_with(scales)) continue;
    const std::string name = tensor.name.substr(0, tensor.name.rfind('.')).append(codes);
    if (checkpoint.find(name) != nullptr) continue;
    markAsBareCodes(tensor, BareCodes::Packed,
                    fmt::format("its codes {} are missing, or in another shard", inQuotes(name)));
  }
}

}  // namespace

void markStrayCodes(Checkpoint& checkpoint) {
  // The name of a scale, by that of its module and by that of what it would scale.
  std::map<std::string_view, std::string_view> scales;
  for (const auto& [name, tensor] : checkpoint.unclaimed()) {
    const std::string_view module = moduleOfCodes(name);
    const std::size_t word = findScaleWord(std::string_view(name).substr(module.size()));
    if (word == name.npos) continue;
    scales.emplace(module, name);
    if (word > 0) scales.emplace(std::string_view(name).substr(0, module.size() + word - 1), name);
  }
  for (const auto& [name, tensor] : checkpoint.unclaimed()) {
    TensorInfo& info = tensor->info;
    const std::string_view module = moduleOfCodes(name);
    const std::string_view leaf = std::string_view(name).substr(module.size());
    if (info.typeName.starts_with("qint") || info.typeName.starts_with("quint")) {
      markAsBareCodes(info, BareCodes::OnePerWeight,
                      "PyTorch's quantized tensors are not supported");
    }
    markOrphanedScales(checkpoint, info);
    if (!mayBeCodes(info, leaf)) continue;
    auto scale = scales.find(name);
    if (scale == scales.end() && namesCodes(leaf)) scale = scales.find(module);
    if (scale == scales.end() && !checkpoint.isDeclaredQuantized()) continue;

    const std::string& method = checkpoint.method();
    const std::string cause =
        scale != scales.end()
            ? fmt::format("it is not known how {} applies to it", inQuotes(scale->second))
            : "its scales are missing, or in another shard, or under an unknown name";
    markAsBareCodes(
        info, info.typeName.starts_with("float8") ? BareCodes::OnePerWeight : BareCodes::Packed,
        method.empty() ? cause : fmt::format("{} (quant_method {})", cause, inQuotes(method)));
  }
}

void requireNoOtherScale(const Checkpoint& checkpoint, const StoredTensor& codes,
                         const StoredTensor& scales) {
  const std::string& name = codes.info.name;
  std::vector<std::string> others{name + "_scale",        name + "_scale_inv", name + "_scale_2",
                                  name + "_global_scale", name + "_offset",    name + "_zeros"};
  if (name.ends_with(".weight")) {
    for (const char* leaf : {"scale", "scale_weight", "pre_quant_scale", "smooth_scale"}) {
      others.push_back(std::string(moduleOfCodes(name)) + leaf);
    }
  }
  for (const std::string& other : others) {
    if (other == scales.info.name || checkpoint.find(other) == nullptr) continue;
    throw Undecodable(fmt::format("it is not known how {} applies to it", inQuotes(other)));
  }
}

}  // namespace quantscope
