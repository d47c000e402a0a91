#include "engine/calibration/name_matcher.h"

#include <algorithm>

namespace quantscope {
namespace {

/// A checkpoint may leave out the prefix that its modules have when it is loaded.
std::string bareModuleOf(std::string_view name) {
  for (const std::string_view suffix : {".input", ".weight"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  for (const std::string_view prefix : {"model.", "transformer."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

std::optional<std::string> exportedNameOf(const ModelSpec& spec, const TensorInfo& tensor) {
  const std::optional<std::string> exported = decoderNameOf(spec, tensor.exportName);
  return exported ? exported : decoderNameOf(spec, tensor.name);
}

std::string keyOf(const std::string& ggufName, std::optional<std::int64_t> expert) {
  return expert ? ggufName + "#" + std::to_string(*expert) : ggufName;
}

std::vector<Source> expertsIn(std::size_t entry, std::int64_t experts) {
  std::vector<Source> sources(experts);
  for (std::int64_t i = 0; i < experts; ++i) sources[i] = {entry, i, experts};
  return sources;
}

}  // namespace

std::optional<std::string> decoderNameOf(const ModelSpec& spec, std::string_view name) {
  const TensorSpec own = spec.of(name);
  if (own.besideDecoder) return std::nullopt;
  return own.place.role == LayerRole::Head ? spec.ggufNameOf(name)
                                           : spec.ggufNameOf(bareModuleOf(spec.unwrapped(name)));
}

std::vector<std::string> alternativesOf(const std::string& ggufName) {
  constexpr std::pair<std::string_view, std::string_view> kSameInput[] = {
      {"attn_q", "attn_qkv"},    {"attn_k", "attn_qkv"},      {"attn_v", "attn_qkv"},
      {"attn_qkv", "attn_q"},    {"ffn_gate", "ffn_gate_up"}, {"ffn_up", "ffn_gate_up"},
      {"ffn_gate_up", "ffn_up"}, {"ffn_gate_up", "ffn_gate"}};
  std::vector<std::string> names = {ggufName};
  for (const auto& [own, other] : kSameInput) {
    for (const std::string_view ending : {".weight", "_exps.weight", "_shexp.weight"}) {
      if (!ggufName.ends_with(std::string(own).append(ending))) continue;
      names.push_back(ggufName);
      names.back().replace(ggufName.size() - ending.size() - own.size(), own.size(), other);
    }
  }
  return names;
}

void NameMatcher::Index::add(const std::string& name, std::size_t number) {
  if (const auto [place, isNew] = numbers_.emplace(name, number); !isNew) place->second.reset();
}

std::optional<std::size_t> NameMatcher::Index::find(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? std::nullopt : found->second;
}

NameMatcher::NameMatcher(const ModelSpec& spec, std::span<const std::string> entries,
                         std::span<const TensorInfo* const> tensors)
    : spec_(spec) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    byName_.add(entries[i], i);
    byModule_.add(bareModuleOf(entries[i]), i);
    if (const std::optional<std::string> name = decoderNameOf(spec, entries[i])) {
      byGgufName_.add(keyOf(*name, spec.of(entries[i]).place.expert), i);
    }
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Place place = spec.of(tensors[i]->name).place;
    const std::optional<std::string> name = exportedNameOf(spec, *tensors[i]);
    if (!name) continue;
    tensorsByGgufName_.add(keyOf(*name, place.expert), i);
    std::int64_t& experts = expertsByGgufName_[*name];
    experts = std::max(experts, std::int64_t{place.expert.value_or(0)} + 1);
  }
  if (const std::optional<std::size_t> head = spec.headAmong(tensors)) head_ = tensors[*head]->name;
}

std::vector<Source> NameMatcher::sourcesOf(const TensorInfo& tensor, std::int64_t experts) const {
  const Place place = spec_.of(tensor.name).place;
  // A single expert's exportName may be that of its stack.
  const bool isInStack = place.expert && !placeOf(tensor.exportName).expert;
  const std::string exported = isInStack ? "" : tensor.exportName;
  for (const std::string& name : {tensor.name, spec_.unwrapped(tensor.name), exported}) {
    if (name.empty()) continue;
    if (const auto entry = byName_.find(name)) return expertsIn(*entry, experts);
    if (const auto entry = byModule_.find(bareModuleOf(name))) return expertsIn(*entry, experts);
  }

  // Each head of a part has the inputs of the whole, unless it is transposed.
  if (!tensor.partOf.empty() && !tensor.turn) {
    if (const auto entry = byName_.find(spec_.unwrapped(tensor.partOf)))
      return std::vector<Source>(experts, {entry, 0, 1});
  }

  const std::optional<std::string> ggufName = exportedNameOf(spec_, tensor);
  if (!ggufName) return {};
  std::vector<std::string> names;
  if (tensorsByGgufName_.find(keyOf(*ggufName, place.expert))) names = alternativesOf(*ggufName);
  // An embedding that is the head too multiplies the head's inputs.
  if (place.role == LayerRole::Embedding && tensor.name == head_)
    names.emplace_back("output.weight");
  for (const std::string& name : names) {
    std::vector<Source> sources =
        sourcesUnder(name, place.expert, experts, expertsByGgufName_.at(*ggufName));
    if (!sources.empty()) return sources;
  }
  return {};
}

std::vector<Source> NameMatcher::sourcesUnder(const std::string& ggufName,
                                              std::optional<int> expert, std::int64_t experts,
                                              std::int64_t layerExperts) const {
  if (const auto own = byGgufName_.find(keyOf(ggufName, expert))) return expertsIn(*own, experts);
  if (expert) {
    const std::optional<std::size_t> stack = byGgufName_.find(ggufName);
    if (!stack || experts > 1) return {};
    return {{stack, *expert, layerExperts}};
  }
  std::vector<Source> sources(experts);
  for (std::int64_t i = 0; i < experts; ++i)
    sources[i].entry = byGgufName_.find(keyOf(ggufName, i));
  const auto hasEntry = [](const Source& source) { return source.entry.has_value(); };
  return std::ranges::any_of(sources, hasEntry) ? sources : std::vector<Source>();
}

}  // namespace quantscope
