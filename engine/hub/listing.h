#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace quantscope::hub {

// docs/downloading.md lists these. The first holds for a shard index and a config too.
constexpr std::int64_t kListingBytes = std::int64_t{64} << 20;
constexpr std::int64_t kListedFiles = 100'000;
constexpr std::size_t kFileNameBytes = 1024;
constexpr std::int64_t kFileBytes = std::int64_t{1} << 44;

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

/// The content of a file.
struct Blob {
  std::string hash;  ///< In hex: the SHA-256 of a large file, and Git's SHA-1 of any other.
  std::int64_t size = 0;
};

using Files = std::map<std::string, Blob>;

/// One revision of a repository. Its commit, hashes and names are safe as parts of a path.
struct Listing {
  std::string commit;
  Files files;
};

/// Gives the Hub's recursive tree of a commit.
using TreeReader = std::function<std::string(const std::string& commit)>;

/// Reads the Hub's description of a model. Some mirrors give only the files' names there, and their
/// sizes and hashes in the tree. Throws FileError.
Listing parseListing(std::string_view json, const std::string& repository,
                     const TreeReader& readTree);

}  // namespace quantscope::hub
