#include "engine/hub/cached_models.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "engine/readers/hub_cache.h"
#include "engine/readers/model_folder.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

std::set<std::string> entriesIn(const std::filesystem::path& folder,
                                std::filesystem::file_type type) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code ignored; entry->status(ignored).type() == type) {
      names.insert(entry->path().filename());
    }
  }
  return names;
}

/// The files or folders to choose from.
std::set<std::string> choicesIn(const std::filesystem::path& snapshot) {
  using enum std::filesystem::file_type;
  const std::set<std::string> files = entriesIn(snapshot, regular);
  if (files.contains("model_index.json")) return {"model_index.json"};
  std::set<std::string> choices = modelsAmong(files);
  if (!choices.empty()) return choices;
  for (const std::string& folder : entriesIn(snapshot, directory)) {
    if (!modelsAmong(entriesIn(snapshot / folder, regular)).empty()) choices.insert(folder);
  }
  return choices;
}

}  // namespace

std::vector<std::string> cachedModels() {
  std::vector<std::string> models;
  for (const std::filesystem::path& snapshot : cachedSnapshots()) {
    const std::filesystem::path repository = repositoryOf(snapshot);
    const std::set<std::string> choices = choicesIn(snapshot);
    for (const std::string& choice : choices) {
      models.push_back(choices.size() == 1 ? repository : repository / choice);
    }
  }
  std::ranges::sort(models, {}, lowerCased);
  return models;
}

}  // namespace quantscope::hub
