#include "engine/inspect/model_map.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "engine/architecture/model_spec.h"
#include "engine/model/tensor_titles.h"

namespace quantscope {
namespace {

constexpr std::string_view kSeparators = "./";
constexpr std::string_view kDigits = "0123456789";

/// What image models call their head, which the order of names would put near the top.
constexpr std::string_view kLastLayers[] = {"fc", "classifier", "head", "head.fc"};

/// A tensor's name, taken apart.
struct Entry {
  std::size_t tensor = 0;
  std::string stage;  ///< As "model.layers.3".
  std::string part;   ///< As "q". Empty for what fills its row.
  Place place;
  int row = 0;
  int column = ModelMap::kWholeRow;
};

std::string_view withoutWeight(std::string_view name) {
  constexpr std::string_view kSuffix = ".weight";
  return name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : name;
}

/// The length of a name up to the end of its first run of numbers, or zero if it has none.
std::size_t stageLength(std::string_view name) {
  std::size_t length = 0;
  for (std::size_t begin = 0; begin < name.size();) {
    const std::size_t end = std::min(name.find_first_of(kSeparators, begin), name.size());
    const bool isNumber = end > begin && name.find_first_not_of(kDigits, begin) >= end;
    if (!isNumber && length > 0) break;
    if (isNumber) length = end;
    begin = end + 1;
  }
  return length;
}

Entry entryOf(const ModelSpec& spec, const TensorInfo& info, std::size_t tensor) {
  const std::string module = exportedModuleOf(info.label);
  if (module.empty() && !info.label.part.empty())
    return {tensor, info.label.layer, info.label.part};
  const std::string name = module.empty() ? info.name : module + ".weight";
  const std::size_t length = stageLength(name);
  Entry entry{.tensor = tensor, .place = spec.of(name).place};
  if (length == 0) {
    entry.stage = withoutWeight(name);
    return entry;
  }
  entry.stage = name.substr(0, length);
  if (entry.place.role == LayerRole::Other || name.ends_with(".bias")) {
    entry.place.role = LayerRole::Other;
    entry.part =
        length < name.size() ? withoutWeight(std::string_view(name).substr(length + 1)) : "";
  } else {
    entry.part =
        (entry.place.inExperts ? "experts " : "") + std::string(toString(entry.place.role));
  }
  return entry;
}

/// What all numbered stages start with says nothing, so "model.layers.3" becomes "3".
void shortenRows(std::vector<std::string>& rows) {
  std::set<std::string> stems;
  for (const std::string& row : rows) {
    if (stageLength(row) > 0) stems.insert(row.substr(0, row.find_last_not_of(kDigits) + 1));
  }
  if (stems.empty()) return;
  const std::string& first = *stems.begin();
  const std::size_t shared = std::ranges::mismatch(first, *stems.rbegin()).in1 - first.begin();
  const std::string stem = first.substr(0, first.substr(0, shared).find_last_of(kSeparators) + 1);
  for (std::string& row : rows) {
    if (stageLength(row) > 0 && row.starts_with(stem)) row.erase(0, stem.size());
  }
}

void placeInRows(std::vector<Entry>& entries, ModelMap& map) {
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    const LayerRole role = entry.place.role;
    const bool last = role == LayerRole::Head || std::ranges::count(kLastLayers, entry.stage) > 0;
    return role == LayerRole::Embedding ? 0 : last ? 2 : 1;
  });
  std::map<std::string, int> rowOf;
  std::vector<std::string> stages;
  for (Entry& entry : entries) {
    const auto [found, isNew] = rowOf.emplace(entry.stage, static_cast<int>(stages.size()));
    const LayerRole role = entry.place.role;
    const bool outer = role == LayerRole::Embedding || role == LayerRole::Head;
    if (isNew) stages.push_back(outer ? std::string(toString(role)) : entry.stage);
    entry.row = found->second;
  }
  shortenRows(stages);

  const auto joined = static_cast<int>(ceilDiv(std::ssize(stages), ModelMap::kMostRows));
  for (std::size_t stage = 0; stage < stages.size(); stage += joined) {
    map.rows.push_back(stages[stage] + (joined > 1 ? "…" : ""));
  }
  for (Entry& entry : entries) entry.row /= joined;
}

void placeInColumns(std::vector<Entry>& entries, ModelMap& map) {
  // Once a row has parts, nothing can fill it.
  std::set<int> divided;
  for (const Entry& entry : entries) {
    if (!entry.part.empty()) divided.insert(entry.row);
  }
  std::map<std::tuple<bool, bool, LayerRole, std::string>, std::vector<Entry*>> byPart;
  for (Entry& entry : entries) {
    if (!divided.contains(entry.row)) continue;
    const LayerRole role = entry.part.empty() ? LayerRole::Other : entry.place.role;
    const bool other = role == LayerRole::Other;
    byPart[{other, !other && entry.place.inExperts, role,
            entry.part.empty() ? "other" : entry.part}]
        .push_back(&entry);
  }

  // Roles come first and keep their columns. Too many other parts are only counted, row by row.
  const bool tooMany = byPart.size() > ModelMap::kMostColumns;
  std::map<int, int> countedInRow;
  int named = 0;
  for (const auto& [key, members] : byPart) {
    if (!tooMany || (!std::get<0>(key) && named + 1 < ModelMap::kMostColumns)) {
      for (Entry* entry : members) entry->column = named;
      map.columns.push_back(std::get<std::string>(key));
      ++named;
      continue;
    }
    for (Entry* entry : members) {
      entry->column = named + countedInRow[entry->row]++ % (ModelMap::kMostColumns - named);
      if (entry->column < std::ssize(map.columns)) continue;
      map.columns.push_back("#" + std::to_string(entry->column - named + 1));
    }
  }
}

}  // namespace

ModelMap modelMapOf(const Model& model, std::span<const std::size_t> tensors) {
  std::vector<Entry> entries;
  entries.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    entries.push_back(entryOf(specOf(model.catalogue()), model.tensors()[tensor], tensor));

  ModelMap map;
  placeInRows(entries, map);
  placeInColumns(entries, map);
  std::map<std::pair<int, int>, std::vector<std::size_t>> cells;
  for (const Entry& entry : entries) cells[{entry.row, entry.column}].push_back(entry.tensor);
  for (auto& [at, members] : cells) map.cells.push_back({at.first, at.second, std::move(members)});
  return map;
}

}  // namespace quantscope
