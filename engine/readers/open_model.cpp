#include <utility>

#include "engine/model/model.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/reader.h"
#include "engine/readers/shards.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// "org/name" for `models--org--name/snapshots/REVISION`, otherwise the folder's own name.
std::string folderTitle(const fs::path& folder) {
  constexpr std::string_view kCachePrefix = "models--";
  std::string repository = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !repository.starts_with(kCachePrefix)) {
    return folder.filename();
  }
  repository.erase(0, kCachePrefix.size());
  if (const auto at = repository.find("--"); at != std::string::npos) {
    repository.erase(at, 1);
    repository[at] = '/';
  }
  return repository;
}

/// A file with the name that every model has says less than its folder.
std::string titleOf(const fs::path& path, bool isFolder) {
  std::error_code ignored;
  fs::path full = absolute(path, ignored).lexically_normal();
  if (!full.has_filename()) full = full.parent_path();
  const std::string name = full.filename();
  const bool generic = name == "model.safetensors" || name == "model.safetensors.index.json";
  const std::string title =
      isFolder ? folderTitle(full) : (generic ? folderTitle(full.parent_path()) : name);
  return title.empty() ? path.string() : title;
}

Contents readFile(const fs::path& path) {
  const std::string head = InputFile(path).peek(0, kProbeBytes);
  const bool isIndex = readerFor(head) == nullptr && startsJsonObject(head);
  return isIndex ? readShardIndex(path) : readWeightFile(path);
}

}  // namespace

std::shared_ptr<const Model> openModel(const fs::path& path) {
  std::error_code ignored;
  const bool isFolder = is_directory(path, ignored);
  Contents contents = isFolder ? readModelFolder(path) : readFile(path);
  return makeModel({.path = path, .title = titleOf(path, isFolder)}, std::move(contents));
}

}  // namespace quantscope
