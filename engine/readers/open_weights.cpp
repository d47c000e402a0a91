#include "engine/readers/open_weights.h"

#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/model/usual_names.h"
#include "engine/readers/hub_cache.h"
#include "engine/readers/model_folder.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// "org/name" for a snapshot in the cache, and "org/name/unet" for a folder in that.
std::string folderTitle(const fs::path& folder) {
  if (std::string repository = repositoryOf(folder); !repository.empty()) return repository;
  if (folder.filename() == "onnx")
    return folderTitle(folder.parent_path());  // It is the usual place.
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

FoundModel findModel(const fs::path& path) {
  const fs::path found = resolveModelPath(path);
  std::error_code ignored;
  const bool isFolder = is_directory(found, ignored);
  // Read first: GCC 12 destroys a nested aggregate twice if a later initializer throws.
  Contents contents = isFolder ? readModelFolder(found) : readModelFile(found);
  return {{.path = path, .title = titleOf(found, isFolder)}, std::move(contents)};
}

std::shared_ptr<const Model> openWeights(FoundModel found) {
  return makeModel(std::move(found.heading), withSpec(std::move(found.contents)));
}

}  // namespace quantscope
