#include "engine/publish/origin.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/calibration/imatrix.h"
#include "engine/io/input_file.h"
#include "engine/io/json_file.h"
#include "engine/platform/encoding.h"
#include "engine/readers/hub_cache.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using CardFields = std::map<std::string, std::string>;

constexpr std::int64_t kMostFrontMatterBytes = 1 << 20;

/// Of a list, the first item.
std::string yamlScalar(std::string_view text) {
  text = trimmed(text);
  const bool isList = text.starts_with('[');
  if (isList) text = trimmed(text.substr(1));
  if (text.starts_with('"') || text.starts_with('\'')) {
    return std::string(text.substr(1, text.find(text.front(), 1) - 1));
  }
  if (text.find_first_of("#|>{&*!") == 0 || text == "null" || text == "~") return {};
  if (isList) text = text.substr(0, text.find_first_of(",]"));
  return std::string(trimmed(text.substr(0, text.find(" #"))));
}

/// The top-level keys of a card's front matter, as far as each has its value on one line.
CardFields frontMatterOf(const std::filesystem::path& card) try {
  const std::string text = toUtf8(InputFile(card).peek(0, kMostFrontMatterBytes)).value_or("");
  const std::vector<std::string_view> lines = partsOf(text, "\r\n");
  CardFields fields;
  if (lines.empty() || trimmed(lines.front()) != "---") return fields;
  for (std::size_t i = 1; i + 1 < lines.size() && trimmed(lines[i]) != "---"; ++i) {
    const std::size_t colon = lines[i].find(':');
    if (colon == std::string_view::npos) continue;
    std::string_view value = trimmed(lines[i].substr(colon + 1));
    if (const std::string_view next = trimmed(lines[i + 1]);
        value.empty() && next.starts_with("- ")) {
      value = next.substr(2);
    }
    fields.emplace(lines[i].substr(0, colon), printable(yamlScalar(value)));
  }
  return fields;
} catch (const FileError&) {
  return {};
}

/// As "135M", "1.7B" or "8x7B".
bool isSizeLabel(std::string_view word) {
  return word.size() > 1 && std::isdigit(static_cast<unsigned char>(word.front())) != 0 &&
         word.find_first_not_of("0123456789.x") == word.size() - 1 &&
         word.find_last_of("KMBTmb") == word.size() - 1;
}

std::string sizeLabelOf(std::int64_t weights) {
  constexpr std::string_view kPrefixes = "KMBT";
  double count = static_cast<double>(weights) / 1000;
  std::size_t prefix = 0;
  for (; count >= 1000 && prefix + 1 < kPrefixes.size(); ++prefix) count /= 1000;
  return fmt::format("{:.{}f}{}", count, std::round(count) < 10 ? 1 : 0, kPrefixes[prefix]);
}

/// What a runtime acts on is the export's to write.
bool isDescriptiveKey(std::string_view key) {
  constexpr std::string_view kActedOn[] = {"architecture", "alignment", "file_type",
                                           "name",         "type",      "quantization_version"};
  constexpr std::string_view kGeneral = "general.";
  if (!key.starts_with(kGeneral)) return key.starts_with("quantize.");
  key.remove_prefix(kGeneral.size());
  return !key.starts_with("sampling.") && std::ranges::count(kActedOn, key) == 0;
}

}  // namespace

bool isRepositoryName(std::string_view text) {
  const auto isAllowed = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const std::vector<std::string_view> parts = partsOf(text, "/");
  return parts.size() == 2 && std::ranges::count(text, '/') == 1 &&
         std::ranges::all_of(text, isAllowed) &&
         std::ranges::none_of(parts, [](auto part) { return part.find_first_of(".-") == 0; });
}

std::filesystem::path homeOf(const Catalogue& opened) {
  std::error_code ignored;
  if (opened.files.empty() || opened.format == "gguf") return {};
  const std::filesystem::path folder = absolute(opened.files.front(), ignored).parent_path();
  return exists(folder / "config.json", ignored) ? folder : std::filesystem::path();
}

CachedPlace cachedPlaceOf(const std::filesystem::path& path) {
  std::error_code ignored;
  for (std::filesystem::path folder = absolute(path, ignored).lexically_normal();
       folder.has_relative_path(); folder = folder.parent_path()) {
    if (!folder.has_filename()) continue;
    if (std::string repository = repositoryOf(folder); !repository.empty()) {
      return {std::move(repository), folder};
    }
  }
  return {};
}

Origin originOf(const Catalogue& opened) {
  Origin origin;
  if (opened.files.empty()) return origin;
  const CachedPlace cached = cachedPlaceOf(opened.files.front());
  origin.baseModel = cached.repository;
  // A repository's card also covers what lies in its folders, as in onnx/.
  const std::filesystem::path home = cached.snapshot.empty() ? homeOf(opened) : cached.snapshot;
  if (!home.empty() && opened.format != "gguf") {
    CardFields card = frontMatterOf(home / "README.md");
    origin.licence = card["license"];
    origin.licenceName = card["license_name"];
    origin.licenceLink = card["license_link"];
    origin.pipeline = card["pipeline_tag"];
  } else {
    const auto valueOf = [&](const std::string& key) {
      return opened.metadata.contains(key) ? printable(opened.metadata.at(key)) : "";
    };
    origin.licence = valueOf("general.license");
    origin.licenceName = valueOf("general.license.name");
    origin.licenceLink = valueOf("general.license.link");
  }
  if (origin.licenceLink.starts_with('/')) origin.licenceLink.clear();
  return origin;
}

std::vector<Companion> licencesOf(const Catalogue& opened) try {
  if (homeOf(opened).empty()) return {};
  std::vector<std::string> notices;
  std::vector<Companion> files = companionsOf(opened.files.front(), notices);
  std::erase_if(files, [](const Companion& file) { return !isLicenceName(file.name); });
  return files;
} catch (const FileError&) {
  return {};  // An export that needs the other companions says what is wrong with them.
}

Provenance provenanceOf(const Origin& origin, const std::string& name, std::int64_t weights) {
  Provenance keys;
  const auto set = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) keys["general." + key] = value;
  };
  const std::vector<std::string_view> words = partsOf(name, "-");
  const auto size = std::ranges::find_if(words, isSizeLabel);
  set("basename", fmt::format("{}", fmt::join(words.begin(), size, "-")));
  set("size_label", size == words.end() ? sizeLabelOf(weights) : std::string(*size));
  if (size != words.end())
    set("finetune", fmt::format("{}", fmt::join(size + 1, words.end(), "-")));
  set("license", origin.licence);
  set("license.name", origin.licenceName);
  set("license.link", origin.licenceLink);
  if (const std::size_t slash = origin.baseModel.find('/'); slash != std::string::npos) {
    keys["general.base_model.count"] = std::uint32_t{1};
    set("base_model.0.organization", origin.baseModel.substr(0, slash));
    set("base_model.0.name", origin.baseModel.substr(slash + 1));
    set("base_model.0.repo_url", hubPageOf(origin.baseModel));
  }
  return keys;
}

void addCalibration(Provenance& provenance, const std::filesystem::path& calibration,
                    const std::string& dataset) {
  if (!dataset.empty()) provenance["quantize.imatrix.dataset"] = dataset;
  const auto file = openTensorFile(calibration, kCalibrationKey);
  const std::optional<std::size_t> tokens = file->find("tokens");
  if (!tokens || file->tensors()[*tokens].shape.empty()) return;
  provenance["quantize.imatrix.chunks_count"] =
      static_cast<std::uint32_t>(file->tensors()[*tokens].shape.front());
}

std::int64_t mostBytesOf(const Provenance& provenance) {
  constexpr std::int64_t kFraming = 20;  // Two lengths and a type.
  constexpr std::int64_t kPadding = 32;
  if (provenance.empty()) return 0;
  return std::ssize(provenanceText(provenance)) + kFraming * std::ssize(provenance) + kPadding;
}

std::string hubPageOf(const std::string& repository) {
  return "https://huggingface.co/" + repository;
}

std::string provenanceText(const Provenance& provenance) {
  nlohmann::json object = nlohmann::json::object();
  for (const auto& pair : provenance) {
    std::visit([&](const auto& value) { object[pair.first] = value; }, pair.second);
  }
  return object.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

Provenance loadProvenance(const std::filesystem::path& path) {
  const nlohmann::json object = loadJson(path);
  if (!object.is_object()) throw FileError(path, R"(must look like {"general.license": "mit"})");
  Provenance provenance;
  for (const auto& [key, value] : object.items()) {
    if (!isDescriptiveKey(key)) {
      throw FileError(path, "sets " + inQuotes(key) +
                                "; only the keys under general. and quantize. that no runtime "
                                "acts on can be set");
    }
    if (key.ends_with("count")) {
      if (!value.is_number_unsigned() || value.get<std::uint64_t>() > UINT32_MAX) {
        throw FileError(path, "must give " + inQuotes(key) + " a whole number below 2^32");
      }
      provenance[key] = value.get<std::uint32_t>();
    } else {
      if (!value.is_string()) throw FileError(path, "must give " + inQuotes(key) + " a string");
      provenance[key] = value.get<std::string>();
    }
  }
  return provenance;
}

}  // namespace quantscope
