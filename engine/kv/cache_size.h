#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

class PreparedModel;

/// A type in which runtimes keep keys and values.
struct KvType {
  std::string_view name;
  int blockValues = 1;
  int blockBytes = 2;
  std::string_view runtimes;

  double bits() const { return 8.0 * blockBytes / blockValues; }
};

/// The first is f16, the usual one.
std::span<const KvType> kvTypes();

/// In any letter case; "fp8" is E4M3. Throws std::invalid_argument, which lists the names.
const KvType& kvTypeNamed(std::string_view name);

/// A vector that a layer keeps for every so many tokens of the whole context: an indexer's key, or
/// the tokens' compressed keys and values.
struct KvEntry {
  std::int64_t size = 0;
  std::int64_t tokens = 1;
  bool operator==(const KvEntry&) const = default;
};

/// What one attention layer keeps of each token.
struct KvLayer {
  std::int64_t heads = 0;  ///< Of keys and values, which groups of query heads may share.
  std::int64_t keySize = 0;
  std::int64_t valueSize = 0;  ///< Zero for latent attention, whose one vector serves as both.
  std::int64_t window = 0;     ///< The most tokens that it looks back on, or zero for all.
  std::vector<KvEntry> entries;
  bool operator==(const KvLayer&) const = default;
};

struct KvShape {
  std::vector<KvLayer> layers;      ///< Those that keep a cache.
  std::int64_t trainedContext = 0;  ///< Zero if the model does not say.
  std::filesystem::path source;     ///< The file that says all this.
  std::vector<std::string> notes;   ///< What the size assumes, in whole sentences.

  /// As "30 layers × 3 heads of 64".
  std::string text() const;

  /// The context to show where the user names none.
  std::int64_t usualContext() const { return trainedContext > 0 ? trainedContext : 4096; }

  /// A sentence if the model is not made for so many tokens.
  std::string contextWarning(std::int64_t tokens) const;
};

/// From GGUF metadata, or the config.json beside the weights. `model` may be prepared.
/// Throws FileError, with the reason, where neither describes a cache.
KvShape kvShapeOf(const PreparedModel& prepared);

/// From a transformers config.json. Throws FileError.
KvShape kvShapeOfConfig(const std::filesystem::path& config);

constexpr std::int64_t kLongestContext = std::int64_t{1} << 30;

/// For one sequence of `tokens`. Throws std::invalid_argument if that is too large to count.
std::int64_t kvCacheBytes(const KvShape& shape, std::int64_t tokens, const KvType& type);

/// What a token adds on average, until a window is full.
std::int64_t kvBytesPerToken(const KvShape& shape, const KvType& type);

/// Reads "4096", "32k" or "1M", where k is 1,024 tokens. Throws std::invalid_argument.
std::int64_t parseContext(std::string_view text);

/// The shortest text that parseContext reads as `tokens`.
std::string formatContext(std::int64_t tokens);

}  // namespace quantscope
