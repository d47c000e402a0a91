#include "engine/export/model_files.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/architecture/model_spec.h"
#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/model/usual_names.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/reader.h"
#include "engine/readers/series.h"
#include "engine/targets/folder/companions.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/text.h"
#include "engine/writers/folder_record.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using NameParts = std::initializer_list<std::string_view>;

bool hasEnding(std::string_view name, NameParts ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return name.ends_with(end); });
}

bool hasWord(std::string_view name, NameParts words) {
  return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
}

bool isShardIndex(std::string_view name) {
  return name.ends_with(".json") && hasWord(name, {".index.", ".weights.json"});
}

/// Wider than what an export copies, since here a mistake the other way loses a file.
bool mayAccompanyModel(const std::string& fileName) {
  const std::string name = lowerCased(fileName);
  return isCompanionName(fileName) || isShardIndex(name) ||
         hasEnding(name, {".py", ".jinja", ".tiktoken", ".model"}) ||
         (name.ends_with(".json") && hasWord(name, {"config", "token", "vocab", "template",
                                                    "processor", "params", "model_index"}));
}

bool isOwnContainer(const fs::path& file) try {
  return readWeightFile(file).format.starts_with("quantscope");
} catch (const FileError&) {
  return false;
}

std::vector<fs::directory_entry> entriesIn(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(*entry);
  }
  return entries;
}

/// A folder in which a file of the model lies. It may hold anything else too.
class ModelFolder {
 public:
  ModelFolder(fs::path folder, bool wasOpened) : folder_(std::move(folder)) {
    for (const fs::directory_entry& entry : entriesIn(folder_)) {
      std::error_code ignored;
      (entry.is_directory(ignored) ? folders_ : files_).insert(entry.path().filename());
    }
    indexed_ = std::ranges::any_of(files_, isShardIndex);
    isModelFolder_ = wasOpened || indexed_ || hasModelConfig();
  }

  void addFilesTo(std::vector<fs::path>& paths) const {
    for (const std::string& name : files_) {
      if (mayAccompanyModel(name) || seriesOf(name) || (isModelFolder_ && isPart(name))) {
        paths.push_back(folder_ / name);
      }
    }
    for (const std::string& name : folders_) {
      std::error_code ignored;
      const bool isModule = files_.contains("model_index.json") || isCompanionFolder(folder_, name);
      if (!isModule || exists(folder_ / name / kFolderRecordName, ignored)) continue;
      for (const fs::directory_entry& entry : entriesIn(folder_ / name)) paths.push_back(entry);
    }
  }

  std::string objectionTo(const fs::path& path) const {
    const std::string name = path.filename();
    std::error_code ignored;
    if (!isModelFolder_ || files_.contains(name) ||
        !equivalent(absolute(path, ignored).parent_path(), folder_, ignored)) {
      return {};
    }
    if (const std::string hidden = modelHiddenBy(name, files_); !hidden.empty()) {
      return "would be loaded in place of the model's " + inQuotes(hidden) +
             "; choose another name or folder";
    }
    const bool isReserved = isCompanionName(name) || isShardIndex(name) ||
                            name == "model_index.json" || name.starts_with("adapter_");
    return isReserved ? "would be taken for one of the model's own files; choose another name" : "";
  }

 private:
  bool hasModelConfig() const try {
    return configBeside(folder_ / "any").has_value();
  } catch (const FileError&) {
    return false;
  }

  bool isInIndex(const std::string& fileName) const try {
    return std::ranges::any_of(files_, [&](const std::string& index) {
      if (!isShardIndex(index)) return false;
      const nlohmann::json shards = loadJson(folder_ / index).at("weight_map");
      return std::find(shards.begin(), shards.end(), fileName) != shards.end();
    });
  } catch (const std::exception&) {
    return true;  // A damaged index may list it.
  }

  /// Weights and documents, but for those that could be an earlier output of ours.
  bool isPart(const std::string& fileName) const {
    const std::string name = lowerCased(fileName);
    if (name.ends_with(".safetensors")) {
      const bool isUsual = isUsualModelName(name.substr(0, name.find('.')) + ".safetensors");
      return (isInIndex(fileName) || isUsual || name.starts_with("consolidated")) &&
             !isOwnContainer(folder_ / fileName);
    }
    return name == "tf_model.h5" || (indexed_ && name.ends_with(".weights.h5")) ||
           hasEnding(name, {".bin", ".pt", ".pth", ".ckpt", ".onnx", ".onnx_data", ".msgpack",
                            ".md", ".txt"});
  }

  fs::path folder_;
  std::set<std::string> files_;
  std::set<std::string> folders_;
  bool indexed_ = false;
  bool isModelFolder_ = false;  ///< Whether loaders take the folder as a whole for the model.
};

std::vector<SideWeights> sideWeightsBeside(const Catalogue& model) try {
  return specOf(model).config() ? sideWeightsOf(model) : std::vector<SideWeights>();
} catch (const FileError&) {
  return {};  // What is damaged may be the very file that is to be replaced.
}

}  // namespace

ProtectedFiles protectedFilesOf(const PreparedModel& model) {
  const Catalogue& catalogue = model.catalogue();
  std::vector<fs::path> files = catalogue.files;
  std::map<fs::path, bool> folders;
  std::error_code ignored;
  for (const fs::path& file : files) {
    const fs::path folder = file.parent_path() / ".";
    folders.emplace(folder, equivalent(folder, catalogue.path, ignored));
  }
  if (is_directory(catalogue.path, ignored)) folders[catalogue.path / "."] = true;

  std::vector<ModelFolder> homes;
  for (const auto& [folder, wasOpened] : folders) {
    homes.emplace_back(folder, wasOpened).addFilesTo(files);
  }
  for (const SideWeights& side : sideWeightsBeside(model.opened().catalogue()))
    files.push_back(side.file);
  for (const fs::path& file : model.preparation.files()) files.push_back(file);
  std::erase(files, fs::path());
  return {std::move(files), [homes = std::move(homes)](const fs::path& path) {
            for (const ModelFolder& home : homes) {
              if (std::string reason = home.objectionTo(path); !reason.empty()) return reason;
            }
            return std::string();
          }};
}

}  // namespace quantscope
