#include "engine/targets/gguf/settings.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/architecture/hyperparameters.h"
#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope::gguf {

using Json = nlohmann::json;

Settings::Settings(std::filesystem::path file, std::shared_ptr<const Json> object, std::string name)
    : file_(std::move(file)), object_(std::move(object)), name_(std::move(name)) {
  if (!object_->is_object()) damaged("is not a JSON object");
}

Settings Settings::within(const Json& object, std::string_view name) const {
  return {file_, std::shared_ptr<const Json>(object_, &object), inQuotes(name)};
}

Settings Settings::withDefaults(const char* more) const {
  Json all = Json::parse(more);
  all.update(quantscope::withDefaults(*object_));
  return {file_, std::make_shared<const Json>(std::move(all)), name_};
}

const Json* Settings::find(const char* key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::int64_t Settings::size(const char* key, std::optional<std::int64_t> absent) const {
  if (absent && !has(key)) return *absent;
  const std::int64_t value = JsonFields(*object_, file_, name_).count(key);
  if (value == 0 || !std::in_range<std::int32_t>(value)) {
    damaged(fmt::format("has {} for {}", value, inQuotes(key)));
  }
  return value;
}

double Settings::positive(const char* key, std::optional<double> absent) const {
  if (absent && !has(key)) return *absent;
  const double value = JsonFields(*object_, file_, name_).number(key);
  if (value <= 0 || value > std::numeric_limits<float>::max()) {
    damaged(fmt::format("has {} for {}", value, inQuotes(key)));
  }
  return value;
}

std::string Settings::text(const char* key, std::optional<std::string_view> absent) const {
  return absent && !has(key) ? std::string(*absent) : JsonFields(*object_, file_, name_).text(key);
}

bool Settings::flag(const char* key, bool absent) const {
  return has(key) ? JsonFields(*object_, file_, name_).flag(key) : absent;
}

std::int64_t Settings::count(const char* key, std::int64_t absent) const {
  return has(key) && *find(key) == 0 ? 0 : size(key, absent);
}

std::vector<double> Settings::numbers(const char* key) const {
  std::vector<double> all;
  const JsonFields fields(*object_, file_, name_);
  for (const Json& item : fields.list(key)) {
    if (!item.is_number() || std::abs(item.get<double>()) > std::numeric_limits<float>::max()) {
      damaged("has more than numbers in " + inQuotes(key));
    }
    all.push_back(item.get<double>());
  }
  return all;
}

std::vector<std::string> Settings::texts(const char* key) const {
  std::vector<std::string> all;
  const JsonFields fields(*object_, file_, name_);
  for (const Json& item : fields.list(key)) {
    if (!item.is_string()) damaged("has more than texts in " + inQuotes(key));
    all.push_back(item.get<std::string>());
  }
  return all;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> all;
  for (const auto& [key, value] : object_->items()) all.push_back(key);
  return all;
}

Settings Settings::part(const char* key) const {
  static const Json empty = Json::object();
  const Json* member = find(key);
  return within(member ? *member : empty, key);
}

std::vector<Settings> Settings::parts(const char* key) const {
  std::vector<Settings> all;
  if (!has(key)) return all;
  const JsonFields fields(*object_, file_, name_);
  for (const Json& item : fields.list(key)) all.push_back(within(item, key));
  return all;
}

void Settings::damaged(const std::string& problem) const {
  throw FileError(file_, fmt::format("is damaged: {} {}", name_, problem));
}

void Settings::refuse(const std::string& what) const {
  throw FileError(file_, fmt::format("cannot be converted to GGUF here: {}; if llama.cpp runs this "
                                     "model, {}",
                                     what, kWorkaround));
}

bool Folder::has(const std::filesystem::path& name) const {
  std::error_code ignored;
  return exists(symlink_status(path_ / name, ignored));
}

void Folder::lacks(const char* name) const {
  throw FileError(path_, fmt::format("has no {}, which a GGUF is made from; put the model's own "
                                     "there, or {}",
                                     name, kWorkaround));
}

Settings Folder::config(const ModelSpec& spec) {
  const ModelConfig* config = spec.config();
  if (config == nullptr) lacks("config.json");
  return {filesRead.emplace_back(config->path), config->values};
}

Settings Folder::required(const char* name) {
  if (!has(name)) lacks(name);
  const std::filesystem::path& file = filesRead.emplace_back(path_ / name);
  return {file, std::make_shared<const Json>(loadJson(file))};
}

Settings Folder::optional(const char* name) {
  if (!has(name)) return {{}, std::make_shared<const Json>(Json::object())};
  // Python writes these as it does config.json, with NaN and Infinity.
  const std::filesystem::path& file = filesRead.emplace_back(path_ / name);
  return {file, loadModelConfig(file).values};
}

std::vector<Settings> Folder::optionalList(const char* name) {
  if (!has(name)) return {};
  const std::filesystem::path& file = filesRead.emplace_back(path_ / name);
  return Settings(file, std::make_shared<const Json>(Json{{name, loadJson(file)}})).parts(name);
}

std::string Folder::text(const std::filesystem::path& name) {
  const InputFile file(filesRead.emplace_back(path_ / name));
  if (file.size() > limits::kHeaderBytes) {
    throw FileError(file.path(),
                    fmt::format("is beyond the limit of {} bytes", limits::kHeaderBytes));
  }
  const std::optional<std::string> text = toUtf8(file.peek(0, file.size()));
  if (!text) throw FileError(file.path(), "is not text in UTF-8 or UTF-16");
  return *text;
}

}  // namespace quantscope::gguf
