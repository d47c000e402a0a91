#include "engine/targets/gguf/imatrix_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/calibration/imatrix.h"
#include "engine/calibration/name_matcher.h"
#include "engine/errors.h"
#include "engine/readers/gguf/gguf_header.h"
#include "engine/targets/gguf/metadata.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

/// One of llama.cpp's tensors, whose experts are stacked.
struct ImatrixStack {
  std::vector<float> sums;
  std::vector<float> counts;

  /// False, and nothing changes, if the entry has other inputs than the experts so far.
  bool add(const ImatrixEntry& entry, std::size_t first) {
    const std::size_t inputs = entry.importance.size() / entry.tokens.size();
    if (sums.size() != counts.size() * inputs) return false;
    counts.resize(std::max(counts.size(), first + entry.tokens.size()));
    sums.resize(counts.size() * inputs);
    for (std::size_t i = 0; i < entry.importance.size(); ++i) {
      const auto count = counts[first + i / inputs] = static_cast<float>(entry.tokens[i / inputs]);
      sums[first * inputs + i] = entry.importance[i] * count;
    }
    return true;
  }
};

/// Lists the entries that have no place in `unnamed`.
std::map<std::string, ImatrixStack> stacksOf(const ModelSpec& spec,
                                             std::span<const ImatrixEntry> entries,
                                             std::vector<std::string>& unnamed) {
  std::map<std::string, ImatrixStack> stacks;
  for (const ImatrixEntry& entry : entries) {
    const TensorSpec own = spec.of(entry.name);
    if (own.kind == ModuleKind::Table && entry.name != spec.unwrapped(spec.head())) continue;
    const std::optional<std::string> name = decoderNameOf(spec, entry.name);
    const std::size_t expert = own.place.expert.value_or(0);
    if (!name || expert >= entries.size() || !stacks[*name].add(entry, expert)) {
      unnamed.push_back(entry.name);
    }
  }
  // llama.cpp's converter splits some fused experts.
  for (const auto& [name, stack] : stacks) {
    if (name.find("ffn_gate_up") == name.npos) continue;
    for (const std::string& other : alternativesOf(name)) stacks.try_emplace(other, stack);
  }
  return stacks;
}

Metadata imatrixMetadataOf(const std::filesystem::path& calibration) {
  const auto file = openTensorFile(calibration, kCalibrationKey);
  std::vector<std::int64_t> chunks{1, 1};
  if (const auto tokens = file->find("tokens");
      tokens && file->tensors()[*tokens].shape.size() == 2) {
    chunks = file->tensors()[*tokens].shape;
  }
  Metadata metadata;
  metadata.setText("general.type", "imatrix");
  metadata.setTexts("imatrix.datasets", std::vector{calibration.filename().string()});
  metadata.setCount("imatrix.chunk_count", chunks[0]);
  metadata.setCount("imatrix.chunk_size", chunks[1]);
  return metadata;
}

std::string imatrixBytesOf(const Metadata& metadata,
                           const std::map<std::string, ImatrixStack>& stacks) {
  constexpr std::uint32_t kFileVersion = 3;
  constexpr std::uint32_t kAxes = 2;
  constexpr std::uint32_t kF32 = 0;
  std::string header = "GGUF";
  appendNumber(header, kFileVersion);
  appendNumber<std::uint64_t>(header, 2 * stacks.size());
  appendNumber<std::uint64_t>(header, metadata.size());
  metadata.appendTo(header);

  std::string data;
  const auto pad = [](std::string& bytes) {
    bytes.resize(roundUp(std::ssize(bytes), kUsualGgufAlignment));
  };
  const auto append = [&](const std::string& name, std::span<const float> values,
                          std::uint64_t experts) {
    appendString(header, name);
    appendNumber(header, kAxes);
    appendNumber<std::uint64_t>(header, values.size() / experts);
    appendNumber(header, experts);
    appendNumber(header, kF32);
    appendNumber<std::uint64_t>(header, data.size());
    for (const float value : values) appendNumber(data, value);
    pad(data);
  };
  for (const auto& [name, stack] : stacks) {
    append(name + std::string(kImatrixSums), stack.sums, stack.counts.size());
    append(name + std::string(kImatrixCounts), stack.counts, stack.counts.size());
  }
  pad(header);
  return header + data;
}

}  // namespace

void requireImatrixNames(const Model& model) {
  const auto isNamed = [&](const TensorInfo& tensor) {
    const std::optional<std::string> name = decoderNameOf(specOf(model.catalogue()), tensor.name);
    return tensor.shape.size() > 1 && name && name->starts_with("blk.");
  };
  if (std::ranges::none_of(model.tensors(), isNamed)) {
    throw FileError(model.catalogue().subject(),
                    "has no layers whose names in llama.cpp are known, so no importance matrix "
                    "can be saved for it");
  }
}

std::vector<std::string> writeImatrix(const Model& model, const std::filesystem::path& calibration,
                                      OutputFile& file) {
  requireImatrixNames(model);
  std::vector<std::string> unnamed;
  const auto stacks = stacksOf(specOf(model.catalogue()), readCalibration(calibration), unnamed);
  const std::string bytes = imatrixBytesOf(imatrixMetadataOf(calibration), stacks);
  file.reserve(std::ssize(bytes));
  file.write(0, std::as_bytes(std::span(bytes)));
  file.commit();
  if (unnamed.empty()) return {};
  return {
      fmt::format("the importance matrix lacks {} whose names in llama.cpp are unknown, such as {}",
                  formatCount(std::ssize(unnamed), "tensor"), inQuotes(unnamed.front()))};
}

}  // namespace quantscope::gguf
