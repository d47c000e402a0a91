#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/targets/gguf/architecture.h"

namespace quantscope::gguf {

/// How a layer's attention departs from the plainest.
struct AttentionForm {
  bool pairsNeighbours = false;  ///< See Slot::rotaryHeads.
  bool qkvBiases = false;
  bool outputBias = false;
  bool normsHeads = false;
};

/// What an architecture is described with. A `block` is the start of a layer's names, as "blk.3.".
/// Members throw FileError.
class Blueprint {
 public:
  Blueprint(std::string_view name, Settings settings, std::int64_t mostLayers, Folder& source,
            Metadata& keys);

  // These set a key that starts with the architecture's name.
  std::int64_t declare(std::string_view key, std::int64_t value);
  void declareFloat(std::string_view key, double value);
  void declareFlag(std::string_view key, bool value);
  void declareText(std::string_view key, std::string_view value);
  void declareList(std::string_view key, std::span<const std::int32_t> values);
  void declareFlags(std::string_view key, const std::vector<bool>& values);

  void readLayers(const char* setting);

  /// Reads and declares the sizes that decoders share, and adds the embedding, last norm and head.
  void readDecoder();

  /// Declares how many there are and how many a token uses, and gives the former.
  std::int64_t readExperts(const char* count, const char* used = "num_experts_per_tok");

  void require(bool holds, const std::string& otherwise) const;
  void requireFlag(const char* setting, bool usual) const;
  void requireText(const char* setting, std::initializer_list<std::string_view> known) const;
  void requireSilu() const { requireText("hidden_act", {"silu", "swish"}); }
  void requireHeadsAsWideAsModel() const;

  /// For each layer, whether `layer_types` makes it "full_attention" and not `other`. Without that
  /// list, the last of every `period` is.
  std::vector<bool> fullLayers(std::int64_t period, std::string_view other) const;

  /// Declares a window through which all layers see but the last of every `period`.
  void readWindow(std::int64_t period);

  /// For a graph that has no window: ends the context where a window would begin to matter.
  void endContextAtWindow();

  void add(const std::string& module, Slot weight, bool hasBias = false);
  void addEnds(bool hasBias);
  void addNorms(const std::string& block, std::initializer_list<const char*> names);
  void addAttention(const std::string& block, AttentionForm form);
  void addFeedForward(const std::string& block, std::int64_t inner, bool hasBiases = false);
  void addSharedExpert(const std::string& block, std::int64_t inner);
  void addExperts(const std::string& block, std::int64_t count, std::int64_t inner);

  /// The checkpoint holds the gains of the norms so far less one, and llama.cpp does not.
  void addOneToNorms();

  void leaveOut(std::string_view patterns) { result.leftOut.append(patterns).append(" "); }

  const Settings config;
  Folder& folder;
  Metadata& metadata;
  Architecture result;

  std::vector<std::string> blocks;
  std::int64_t layers = 0;
  std::int64_t context = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t keyHeads = 0;
  std::int64_t headSize = 0;

 private:
  std::string keyOf(std::string_view suffix) const;

  std::int64_t mostLayers_;
};

/// The most heads, and the most rows in one, that are believed.
constexpr std::int64_t kLargestHead = 1 << 16;

/// True for the last of every `period` among `layers`.
std::vector<bool> everyLastOf(std::int64_t period, std::int64_t layers);

}  // namespace quantscope::gguf
