#include "engine/readers/shards.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_set>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

void requireAll(const fs::path& owner, std::span<const fs::path> shards) {
  std::vector<fs::path> missing;
  for (const fs::path& shard : shards) {
    std::error_code error;
    if (status(shard, error).type() == fs::file_type::not_found) missing.push_back(shard);
  }
  if (missing.empty()) return;
  const std::string first = inQuotes(missing.front().filename().string());
  throw FileError(owner,
                  missing.size() == 1
                      ? fmt::format("its shard {} is missing; download it into that folder", first)
                      : fmt::format("its shard {} and {} more are missing; download them into "
                                    "that folder",
                                    first, missing.size() - 1));
}

}  // namespace

fs::path companionPath(const fs::path& owner, const std::string& name) {
  const fs::path relative(name);
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    throw FileError(owner, fmt::format("names {}, which is not a file within the model's folder",
                                       inQuotes(name)));
  }
  return owner.parent_path() / relative.lexically_normal();
}

Contents readShards(const fs::path& owner, std::span<const fs::path> shards) {
  requireAll(owner, shards);
  Contents all;
  for (const fs::path& path : shards) append(readWeightFile(path), all, owner);
  return all;
}

Contents readShardIndex(const fs::path& index) {
  const nlohmann::json root = loadJson(index);
  if (!root.contains("weight_map")) {
    throw FileError(index,
                    "is JSON but not a model or a shard index; open the file with the weights, "
                    "or the folder that holds it");
  }
  const JsonFields fields(root, index, "the index");
  const nlohmann::json& weightMap = fields.object("weight_map");
  if (weightMap.empty()) fields.fail("lists no shards");

  std::set<std::string> names;
  for (const auto& [tensor, shard] : weightMap.items()) {
    // Keras gives a list. Any other value iterates as itself.
    if (shard.empty() || shard.is_object() ||
        !std::ranges::all_of(shard, &nlohmann::json::is_string)) {
      fields.fail("gives no shard for tensor " + inQuotes(tensor));
    }
    for (const nlohmann::json& name : shard) names.insert(name.get_ref<const std::string&>());
  }
  std::set<fs::path> paths;
  for (const std::string& name : names) paths.insert(companionPath(index, name));
  Contents contents = readShards(index, std::vector(paths.begin(), paths.end()));
  contents.files.insert(contents.files.begin(), index);

  std::unordered_set<std::string_view> present;
  const bool keras = contents.format == "keras";  // It lists the paths of groups.
  for (const StoredTensor& tensor : contents.tensors) {
    const std::string_view name = tensor.info.name;
    present.insert(keras ? name.substr(0, name.rfind('/')) : name);
  }
  for (const auto& [tensor, shard] : weightMap.items()) {
    if (present.contains(keras && tensor.starts_with('/') ? tensor.substr(1) : tensor)) continue;
    throw FileError(index,
                    fmt::format("lists tensor {}, which {} does not hold; the index and the "
                                "shards may be of different revisions",
                                inQuotes(tensor), inQuotes(shard.front().get<std::string>())));
  }
  return contents;
}

}  // namespace quantscope
