#include "engine/targets/folder/companions.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/platform/encoding.h"
#include "engine/targets/folder/own_code.h"
#include "engine/text.h"
#include "engine/writers/absolute_paths.h"
#include "engine/writers/folder_record.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

// Only what is known goes along: a folder may also hold keys, logs, data and other weights.

/// Settings, in which the machine that saved them may have left its paths.
constexpr std::string_view kConfigFiles[] = {
    "config.json", "generation_config.json", "tokenizer_config.json", "processor_config.json",
    "preprocessor_config.json", "video_preprocessor_config.json", "audio_tokenizer_config.json",
    // Those of sentence-transformers.
    "modules.json", "config_sentence_transformers.json", "router_config.json", "cnn_config.json",
    "lstm_config.json", "wordembedding_config.json", "whitespacetokenizer_config.json",
    "phrasetokenizer_config.json", "sentence_bert_config.json", "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json", "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json"};

/// Those that transformers' tokenizers and processors name, and those of Mistral's.
constexpr std::string_view kTokenizerFiles[] = {"tokenizer.json",
                                                "special_tokens_map.json",
                                                "added_tokens.json",
                                                "added_tokens.txt",
                                                "chat_template.jinja",
                                                "chat_template.json",
                                                "vocab.json",
                                                "vocab.txt",
                                                "merges.txt",
                                                "vocab-src.json",
                                                "vocab-tgt.json",
                                                "target_vocab.json",
                                                "entity_vocab.json",
                                                "dict.txt",
                                                "bpe.codes",
                                                "byte_maps.json",
                                                "emoji.json",
                                                "normalizer.json",
                                                "word_shape.json",
                                                "word_pronunciation.json",
                                                "prophetnet.tokenizer",
                                                "tokenizer.model",
                                                "tiktoken.model",
                                                "spiece.model",
                                                "sentencepiece.model",
                                                "sentencepiece.bpe.model",
                                                "spm.model",
                                                "spm_char.model",
                                                "source.spm",
                                                "target.spm",
                                                "tekken.json"};

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr std::string_view kTemplateFolder = "additional_chat_templates";

std::string configTextOf(const fs::path& file) {
  return toUtf8(InputFile(file).peek(0, limits::kHeaderBytes)).value_or("");
}

bool isConfigName(std::string_view name) { return std::ranges::count(kConfigFiles, name) > 0; }

/// sentence-transformers keeps its further modules, weights and all, in folders such as
/// "1_Pooling". A router names the folders of its own in its config.
bool isModuleFolder(const fs::path& parent, const std::string& name) {
  const std::size_t digits = name.find_first_not_of("0123456789");
  std::error_code ignored;
  if (digits > 0 && digits != std::string::npos && name[digits] == '_') {
    return name.ends_with("_Pooling") || exists(parent / "modules.json", ignored);
  }
  return is_regular_file(parent / "router_config.json", ignored) &&
         configTextOf(parent / "router_config.json").find('"' + name + '"') != std::string::npos;
}

std::set<std::string> namesWithin(const fs::path& folder, const std::string& within) {
  const fs::path here = folder / within;
  const bool isModule = !within.empty() && isModuleFolder(here.parent_path(), here.filename());
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(here, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (std::error_code ignored; entry->is_directory(ignored)) {
      const bool belongs = within.empty()
                               ? isCompanionFolder(folder, name)
                               : !entry->is_symlink(ignored) && isModuleFolder(here, name);
      if (belongs && !exists(entry->path() / kFolderRecordName, ignored)) {
        names.merge(namesWithin(folder, fs::path(within) / name));
      }
      continue;
    }
    const bool isWeights = name == "model.safetensors" || name == "pytorch_model.bin";
    if (isCompanionName(name) || (isWeights && isModule) ||
        (within == kTemplateFolder && name.ends_with(".jinja"))) {
      names.insert(fs::path(within) / name);
    }
  }
  if (error) throw FileError(here, "cannot be listed: " + error.message());
  return names;
}

/// Whether links lead from `file` into the blobs of a repository in the Hugging Face cache. They
/// may go on from there, to the store that repositories share.
bool leadsIntoHubCache(fs::path file) {
  constexpr int kMostLinks = 8;
  std::error_code error;
  for (int link = 0; link < kMostLinks && is_symlink(file, error); ++link) {
    file = file.parent_path() / read_symlink(file, error);
    const fs::path holder = canonical(file.parent_path(), error);
    if (holder.filename() == "blobs" && is_directory(holder.parent_path() / "snapshots", error)) {
      return true;
    }
  }
  return false;
}

/// A link can pass any file of the user's off as one of the model's. Those that stay with the
/// model lead to a known file beside the real weights, or into a store that holds the model.
bool staysWithModel(const fs::path& folder, const std::string& name, const fs::path& weights) {
  std::error_code error;
  const fs::path home = canonical(folder, error);
  const fs::path real = canonical(folder / name, error);
  if (error) return true;  // Opening it says what is wrong.
  const fs::path realHome = canonical(weights, error).parent_path();
  return real == home / name || real == realHome / name ||
         (real.parent_path() == home && isCompanionName(real.filename())) ||
         real.native().find("/.git/annex/objects/") != std::string::npos ||
         leadsIntoHubCache(folder / name);
}

/// Returns the text without them, or nothing if there are none.
std::optional<std::string> cutAbsolutePaths(const std::string& name, const std::string& json,
                                            std::vector<std::string>& notices) {
  std::vector<std::string> found;
  std::string shared = jsonWithoutAbsolutePaths(json, &found);
  if (found.empty()) return std::nullopt;
  // transformers notes where it loaded from, and sets these anew each time.
  std::erase_if(found, [](const std::string& key) { return key.ends_with("name_or_path"); });
  if (const std::set keys(found.begin(), found.end()); !keys.empty()) {
    notices.push_back(
        fmt::format("the export's {} has only the last part of the absolute path in {}", name,
                    fmt::join(keys, ", ")));
  }
  return shared;
}

}  // namespace

bool isLicenceName(const std::string& fileName) {
  constexpr std::string_view kStems[] = {"license", "licence",    "notice",
                                         "copying", "use_policy", "model_license"};
  constexpr std::string_view kKinds[] = {"model", "code", "weights", "agreement", "mit", "apache"};
  std::string stem = lowerCased(fileName);
  if (stem.ends_with(".txt") || stem.ends_with(".md")) stem.erase(stem.rfind('.'));
  const std::size_t last = stem.find_last_of("-_.");
  if (last != std::string::npos && std::ranges::count(kKinds, stem.substr(last + 1)) > 0) {
    stem.erase(last);
  }
  return std::ranges::count(kStems, stem) > 0;
}

bool isCompanionName(const std::string& fileName) {
  return isConfigName(fileName) || std::ranges::count(kTokenizerFiles, fileName) > 0 ||
         fileName.starts_with("tokenizer.model.v") || fileName.ends_with(".tiktoken") ||
         isLicenceName(fileName);
}

bool isCompanionFolder(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  // A processor keeps its further tokenizers in folders such as "qformer_tokenizer".
  return name == kTemplateFolder || isModuleFolder(folder, name) ||
         (name.ends_with("_tokenizer") && exists(folder / name / "tokenizer_config.json", ignored));
}

Companion companionAt(const fs::path& folder, const std::string& name) {
  const auto file = std::make_shared<const InputFile>(folder / name);
  return {name, {file, 0, file->size()}, status(file->path()).permissions()};
}

Companion configCompanion(const fs::path& source, const std::string& json) {
  std::error_code error;
  const fs::perms permissions = status(source, error).permissions();
  return {source.filename(), inMemory(jsonWithoutAbsolutePaths(json)),
          error ? std::nullopt : std::optional(permissions)};
}

std::vector<Companion> companionsOf(const fs::path& weights, std::vector<std::string>& notices) {
  const fs::path folder = weights.has_parent_path() ? weights.parent_path() : ".";
  std::set<std::string> names = namesWithin(folder, {});
  std::vector<std::string> configs;
  for (const std::string& name : names) {
    if (isConfigName(name)) configs.push_back(configTextOf(folder / name));
  }
  names.merge(ownCodeIn(folder, configs));
  // Beside a base model the adapter has been merged, and would be applied once more.
  if (std::error_code ignored;
      weights.stem() == "adapter_model" && exists(folder / kAdapterConfig, ignored)) {
    names.insert(kAdapterConfig);
  }

  std::vector<Companion> companions;
  for (const std::string& name : names) {
    const std::string fileName = fs::path(name).filename();
    if (name != "config.json" && !staysWithModel(folder, name, weights)) {
      if (!isLicenceName(fileName)) {
        throw FileError(
            folder / name,
            "is a link to a file that is no part of the model, which an export does not "
            "follow; put a copy of that file in its place");
      }
      notices.push_back(name + " is left out, as it links to a file that is no part of the model");
      continue;
    }
    Companion companion = companionAt(folder, name);
    if (isConfigName(fileName) || name == kAdapterConfig) {
      if (auto shared = cutAbsolutePaths(name, configTextOf(folder / name), notices)) {
        companion.bytes = inMemory(std::move(*shared));
      }
    }
    if (name != "config.json") companions.push_back(std::move(companion));
  }
  return companions;
}

}  // namespace quantscope
