#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architecture/model_spec.h"

namespace quantscope::gguf {

constexpr std::string_view kWorkaround =
    "convert it with llama.cpp's convert_hf_to_gguf.py and open the GGUF that this writes";

/// An object in one of a folder's JSON files. A member that is null counts as absent, and one of
/// the wrong kind throws FileError.
class Settings {
 public:
  /// `name` is what messages call the object.
  Settings(std::filesystem::path file, std::shared_ptr<const nlohmann::json> object,
           std::string name = "it");

  /// `object` lies within this one.
  Settings within(const nlohmann::json& object, std::string_view name) const;

  /// With the defaults of its family, and then the members of the JSON object `more`, for the keys
  /// that it lacks.
  Settings withDefaults(const char* more) const;

  const std::filesystem::path& file() const { return file_; }
  const nlohmann::json& members() const { return *object_; }
  const nlohmann::json* find(const char* key) const;
  bool has(const char* key) const { return find(key) != nullptr; }

  /// Without `absent`, these need the member.
  std::int64_t size(const char* key, std::optional<std::int64_t> absent = {}) const;  ///< Over 0.
  double positive(const char* key, std::optional<double> absent = {}) const;
  std::string text(const char* key, std::optional<std::string_view> absent = {}) const;
  bool flag(const char* key, bool absent) const;
  std::int64_t count(const char* key, std::int64_t absent) const;  ///< From 0 up.
  std::vector<double> numbers(const char* key) const;
  std::vector<std::string> texts(const char* key) const;
  std::vector<std::string> keys() const;

  /// With no members if it is absent.
  Settings part(const char* key) const;

  /// The objects of a list, which may be absent.
  std::vector<Settings> parts(const char* key) const;

  [[noreturn]] void damaged(const std::string& problem) const;

  /// For something valid that we cannot convert. The message gives the way round.
  [[noreturn]] void refuse(const std::string& what) const;

 private:
  std::filesystem::path file_;
  std::shared_ptr<const nlohmann::json> object_;
  std::string name_;
};

/// The files beside a model's weights, and what converting them has to tell.
class Folder {
 public:
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  bool has(const std::filesystem::path& name) const;

  /// The model's config.json.
  Settings config(const ModelSpec& spec);

  Settings required(const char* name);
  Settings optional(const char* name);  ///< With no members if the file is absent.

  /// The objects of a file that is a list, and may be absent.
  std::vector<Settings> optionalList(const char* name);

  std::string text(const std::filesystem::path& name);

  std::vector<std::filesystem::path> filesRead;
  std::vector<std::string> notices;

 private:
  [[noreturn]] void lacks(const char* name) const;

  std::filesystem::path path_;
};

}  // namespace quantscope::gguf
