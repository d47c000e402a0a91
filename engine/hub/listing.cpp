#include "engine/hub/listing.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

const std::string& hashIn(const JsonFields& fields, const char* key, std::size_t digits) {
  const std::string& hash = fields.text(key);
  if (hash.size() != digits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fields.fail(fmt::format("has {} for its {}, which is no hash", inQuotes(hash), key));
  }
  return hash;
}

bool staysWithinFolder(const std::string& name) {
  const std::string framed = "/" + name + "/";
  for (const char* part : {"//", "/./", "/../"}) {
    if (framed.find(part) != std::string::npos) return false;
  }
  return name.find('\0') == std::string::npos;
}

/// What a list of files calls their two kinds of hash.
struct HashKeys {
  const char* git;
  const char* large;
};

constexpr HashKeys kSiblingKeys{"blobId", "sha256"};
constexpr HashKeys kTreeKeys{"oid", "oid"};

Blob blobOf(const JsonFields& file, HashKeys keys, const std::filesystem::path& repository) {
  if (!file.has("lfs")) return {hashIn(file, keys.git, kSha1Digits), file.count("size")};
  const JsonFields large(file.object("lfs"), repository, "a large file in its listing");
  if (large.text(keys.large).starts_with('*')) {
    throw FileError(repository,
                    "is gated; accept its terms on its page, and give a token that may read it, in "
                    "HF_TOKEN or from `hf auth login`");
  }
  return {hashIn(large, keys.large, kSha256Digits), large.count("size")};
}

Files filesOfTree(std::string_view json, const std::filesystem::path& repository) {
  const nlohmann::json entries = parseJson(json, repository, "its tree");
  if (!entries.is_array()) throw FileError(repository, "is damaged: its tree is no list");
  Files files;
  for (const nlohmann::json& entry : entries) {
    const JsonFields file(entry, repository, "a file in its tree");
    if (file.text("type") == "file") files[file.text("path")] = blobOf(file, kTreeKeys, repository);
  }
  return files;
}

const Blob& blobInTree(const Files& tree, const std::string& name, const std::string& repository) {
  if (const auto found = tree.find(name); found != tree.end()) return found->second;
  throw FileError(repository, fmt::format("the server gives no hash for {}; fetch the model with: "
                                          "hf download {}",
                                          inQuotes(name), repository));
}

}  // namespace

Listing parseListing(std::string_view json, const std::string& repository,
                     const TreeReader& readTree) {
  const std::filesystem::path subject = repository;
  const nlohmann::json document = parseJson(json, subject, "its listing");
  const JsonFields model(document, subject, "its listing");
  Listing listing{.commit = hashIn(model, "sha", kSha1Digits)};
  const nlohmann::json& entries = model.list("siblings");
  if (std::ssize(entries) > kListedFiles) {
    throw FileError(subject, "has more than the limit of " + formatCount(kListedFiles, "file"));
  }
  std::optional<Files> tree;
  for (const nlohmann::json& entry : entries) {
    const JsonFields file(entry, subject, "a file in its listing");
    const std::string& name = file.text("rfilename");
    if (name.size() > kFileNameBytes || !staysWithinFolder(name)) {
      file.fail(fmt::format("has the name {}, which cannot lie in the cache", inQuotes(name)));
    }
    const bool hasHash = file.has("lfs") || file.has(kSiblingKeys.git);
    if (!hasHash && !tree) tree = filesOfTree(readTree(listing.commit), subject);
    const Blob& blob = listing.files[name] =
        hasHash ? blobOf(file, kSiblingKeys, subject) : blobInTree(tree.value(), name, repository);
    if (blob.size > kFileBytes) file.fail("is larger than the limit of " + formatBytes(kFileBytes));
  }
  return listing;
}

}  // namespace quantscope::hub
