#include "engine/hub/needed_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/model/usual_names.h"
#include "engine/platform/encoding.h"
#include "engine/readers/model_folder.h"
#include "engine/readers/series.h"
#include "engine/targets/folder/companions.h"
#include "engine/targets/folder/side_weights.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

using NameSet = std::set<std::string>;

constexpr int kMostChoicesShown = 30;

/// Folders are written with their final slash, and the top one is empty.
class Chooser {
 public:
  Chooser(const std::string& repository, const Files& all, const TextReader& read)
      : repository_(repository), all_(all), read_(read) {}

  Files choose(const std::string& within) {
    if (within.empty()) {
      addModelFolder({});
    } else if (all_.contains(within)) {
      const std::size_t start = within.rfind('/') + 1;
      addModel(within.substr(0, start), within.substr(start));
    } else if (const Entries inside = entriesOf(within + "/");
               !inside.files.empty() || !inside.folders.empty()) {
      addModelFolder(within + "/");
    } else {
      fail("has no file or folder " + inQuotes(within));
    }
    return chosen_;
  }

 private:
  struct Entries {
    NameSet files;
    NameSet folders;
  };

  Entries entriesOf(const std::string& folder) const {
    Entries entries;
    for (auto at = all_.lower_bound(folder); at != all_.end() && at->first.starts_with(folder);
         ++at) {
      const std::string name = at->first.substr(folder.size());
      if (name.starts_with('.')) continue;
      const std::size_t slash = name.find('/');
      slash == std::string::npos ? entries.files.insert(name)
                                 : entries.folders.insert(name.substr(0, slash + 1));
    }
    return entries;
  }

  /// Takes what readModelFolder would.
  void addModelFolder(const std::string& folder) {
    const Entries entries = entriesOf(folder);
    if (entries.files.contains("model_index.json")) return addPipeline(folder, entries);
    if (const NameSet models = modelsAmong(entries.files); !models.empty()) {
      return addModel(folder, onlyChoice(folder, models));
    }
    NameSet holders;
    for (const std::string& inner : entries.folders) {
      if (!modelsAmong(entriesOf(folder + inner).files).empty()) holders.insert(inner);
    }
    if (holders.empty()) fail("holds no model: there is no file of weights in it");
    addModelFolder(folder + onlyChoice(folder, holders));
    addCompanions(folder);
  }

  void addPipeline(const std::string& folder, const Entries& entries) {
    add(folder + "model_index.json");
    addCompanions(folder);
    const nlohmann::json index = jsonIn(folder + "model_index.json");
    for (const std::string& part : entries.folders) {
      if (!index.contains(part.substr(0, part.size() - 1))) continue;
      const NameSet models = modelsAmong(entriesOf(folder + part).files);
      if (!models.empty()) addWeights(folder + part, onlyChoice(folder + part, models));
      addCompanions(folder + part);
    }
  }

  void addModel(const std::string& folder, const std::string& file) {
    addWeights(folder, file);
    if (lowerCased(file).ends_with(".gguf")) return;  // It holds its settings and its tokenizer.
    addCompanions(folder);
    addOwnCode(folder);
    addModules(folder);
    if (!isUsualModelName(file)) return;
    for (const std::string& other : entriesOf(folder).files) {
      if (isHeadFileName(other)) add(folder + other);
    }
    for (const char* adapter : {"adapter_model.safetensors", "adapter_model.bin"}) {
      if (all_.contains(folder + adapter)) return add(folder + adapter);
    }
  }

  void addWeights(const std::string& folder, const std::string& file) {
    add(folder + file);
    if (const std::optional<Series> series = seriesOf(file)) {
      for (int number = 1; number <= series->count; ++number) add(folder + series->member(number));
    } else if (file.ends_with(".json") && !modelsAmong({file}).empty()) {
      addShards(folder, file);
    } else if (file.ends_with(".onnx")) {
      // External data, by the names that exporters give it: model.onnx_data, model.onnx.data.
      for (const std::string& other : entriesOf(folder).files) {
        if (other.starts_with(file) || other == file.substr(0, file.rfind('.')) + ".data") {
          add(folder + other);
        }
      }
    }
  }

  void addShards(const std::string& folder, const std::string& index) {
    const nlohmann::json document = jsonIn(folder + index);
    const std::filesystem::path subject = repository_ + "/" + folder + index;
    const JsonFields fields(document, subject, "the index");
    for (const nlohmann::json& shards : fields.object("weight_map")) {
      for (const nlohmann::json& shard : shards) {  // One name, or Keras' list of them.
        if (!shard.is_string()) fields.fail("has a shard without a name");
        add(std::filesystem::path(folder + shard.get<std::string>()).lexically_normal());
      }
    }
  }

  void addCompanions(const std::string& folder) {
    for (const std::string& file : entriesOf(folder).files) {
      if (isCompanionName(file) || file.ends_with("_config.json") || file.ends_with(".jinja") ||
          file == "README.md") {  // The model card names the licence.
        add(folder + file);
      }
    }
  }

  /// It runs only when the user trusts it.
  void addOwnCode(const std::string& folder) {
    NameSet files = entriesOf(folder).files;
    const auto isCode = [](const std::string& file) { return file.ends_with(".py"); };
    const auto namesCode = [&](const std::string& file) {
      return file.ends_with("config.json") && isCompanionName(file) &&
             read_(folder + file).find("\"auto_map\"") != std::string::npos;
    };
    if (std::ranges::none_of(files, isCode) || std::ranges::none_of(files, namesCode)) return;
    for (const std::string& file : files) {
      if (isCode(file)) add(folder + file);
    }
  }

  /// Further tokenizers and templates, and sentence-transformers' modules such as 1_Pooling.
  void addModules(const std::string& folder) {
    for (const std::string& inner : entriesOf(folder).folders) {
      const std::size_t digits = inner.find_first_not_of("0123456789");
      const bool isModule =
          digits > 0 && inner[digits] == '_' && all_.contains(folder + "modules.json");
      if (isModule || inner.ends_with("_tokenizer/") || inner == "additional_chat_templates/") {
        addCompanions(folder + inner);
      }
      if (!isModule) continue;
      for (const std::string& model : modelsAmong(entriesOf(folder + inner).files)) {
        addWeights(folder + inner, model);
      }
    }
  }

  void add(const std::string& file) {
    const auto found = all_.find(file);
    if (found == all_.end()) fail(fmt::format("lacks {}, which its model needs", inQuotes(file)));
    chosen_.insert(*found);
  }

  nlohmann::json jsonIn(const std::string& file) const {
    const std::string bytes = read_(file);
    return parseJson(toUtf8(bytes).value_or(bytes), repository_, file);
  }

  std::string onlyChoice(const std::string& folder, const NameSet& choices) const {
    if (choices.size() == 1) return *choices.begin();
    std::string names;
    for (int shown = 0; const std::string& choice : choices) {
      if (shown > 0) names += ", ";
      names += shown < kMostChoicesShown ? printable(choice) : "…";
      if (shown++ == kMostChoicesShown) break;
    }
    fail(fmt::format("holds {} models; name one, as {}/{}NAME: {}", choices.size(), repository_,
                     printable(folder), names));
  }

  [[noreturn]] void fail(const std::string& cause) const { throw FileError(repository_, cause); }

  const std::string& repository_;
  const Files& all_;
  const TextReader& read_;
  Files chosen_;
};

}  // namespace

Files neededFiles(const HubName& name, const Files& all, const TextReader& read) {
  return Chooser(name.repository, all, read).choose(name.within);
}

}  // namespace quantscope::hub
