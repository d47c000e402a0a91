#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/model/model.h"
#include "engine/readers/hub_cache.h"
#include "engine/readers/model_folder.h"
#include "engine/saved/saved_analysis.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// "org/name" for a snapshot in the cache, and "org/name/unet" for a folder in that.
std::string folderTitle(const fs::path& folder) {
  if (std::string repository = repositoryOf(folder); !repository.empty()) return repository;
  return repositoryOf(folder.parent_path()) / folder.filename();
}

/// A file with the name that every model has says less than its folder.
std::string titleOf(const fs::path& path, bool isFolder) {
  std::error_code ignored;
  fs::path full = absolute(path, ignored).lexically_normal();
  if (!full.has_filename()) full = full.parent_path();
  std::string title = full.filename();
  if (isFolder || isUsualModelName(title))
    title = folderTitle(isFolder ? full : full.parent_path());
  return title.empty() ? path.string() : title;
}

}  // namespace

std::shared_ptr<const Model> openModel(const fs::path& path) {
  const fs::path found = resolveModelPath(path);
  std::error_code ignored;
  const bool isFolder = is_directory(found, ignored);
  Contents contents = isFolder ? readModelFolder(found) : readModelFile(found);
  if (isSavedAnalysis(contents)) return openSavedAnalysis(contents, path);
  return makeModel({.path = path, .title = titleOf(found, isFolder)},
                   withSpec(std::move(contents)));
}

}  // namespace quantscope
