#include "engine/recipe/default_rule.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/text.h"

namespace quantscope {
namespace {

using Words = std::vector<std::string_view>;
constexpr std::string_view kDigits = "0123456789";

/// Numbers tell layers apart but say nothing of their kind: "norm1" is "norm", "ln_2" is "ln".
Words wordsOf(std::string_view part) {
  Words words = partsOf(part, "_-");
  for (std::string_view& word : words) word = word.substr(0, word.find_last_not_of(kDigits) + 1);
  std::erase(words, std::string_view());
  return words;
}

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

bool endsIn(const Words& words, std::initializer_list<std::string_view> choices) {
  return !words.empty() && isOneOf(words.back(), choices);
}

bool hasPhrase(const Words& words, std::initializer_list<std::string_view> phrase) {
  return std::search(words.begin(), words.end(), phrase.begin(), phrase.end()) != words.end();
}

bool namesOptimizer(std::string_view part) {
  return part.starts_with("optimizer") || isOneOf(part, {"optim", "optim_state", "opt_state"});
}

bool isOptimizerState(const Words& parts, const Words& leaf) {
  return std::any_of(parts.begin(), parts.end(), namesOptimizer) ||
         hasPhrase(leaf, {"exp", "avg"}) || hasPhrase(leaf, {"square", "avg"}) ||
         hasPhrase(leaf, {"momentum", "buffer"}) || hasPhrase(leaf, {"adam"});
}

bool isRunningStatistic(const Words& leaf) {
  return endsIn(leaf, {"mean", "var", "variance"}) &&
         (hasPhrase(leaf, {"running"}) || hasPhrase(leaf, {"moving"}));
}

bool namesNorm(const Words& words) {
  if (endsIn(words, {"proj", "linear", "dense", "fc", "conv", "modulation"})) return false;
  return std::any_of(words.begin(), words.end(), [](std::string_view word) {
    return word.ends_with("norm") || word.ends_with("normalization") || isOneOf(word, {"ln", "bn"});
  });
}

/// Learned or sinusoidal, as "embed_positions", "pos_embed", "PositionEmbedding" or "rel_pos_h".
bool namesPositionTable(const Words& words) {
  if (endsIn(words, {"proj", "linear", "dense", "fc", "conv", "mlp"})) return false;
  std::string joined;
  for (const std::string_view word : words) joined += word;
  for (const char* position : {"pos", "position", "positions", "positional"}) {
    if (joined.find(position) == std::string::npos) continue;
    for (const char* table : {"emb", "enc", "table"}) {
      if (joined.find(std::string(position) + table) != std::string::npos) return true;
    }
  }
  return endsIn(words, {"wpe", "pe", "positions"}) || hasPhrase(words, {"rel", "pos"}) ||
         isOneOf(joined, {"relembeddings", "distanceembedding", "rowembeddings", "rowembed",
                          "columnembeddings", "colembed", "coscached", "sincached", "freqscis"});
}

/// Only the last two parts of a name say what the tensor is: "norm1.linear.weight" is a matrix.
std::string_view reasonFromName(const TensorInfo& tensor) {
  const Label& label = tensor.label;
  std::string name = label.part.empty() ? tensor.name : label.layerClass + "." + label.part;
  name = lowerCased(name);
  Words parts = partsOf(name, "./:");
  while (!parts.empty() && parts.back().find_first_not_of(kDigits) == std::string_view::npos) {
    parts.pop_back();
  }
  if (parts.empty()) return {};
  const Words leaf = wordsOf(parts.back());
  const Words owner = parts.size() > 1 ? wordsOf(parts[parts.size() - 2]) : Words();

  // GPT-2 and its descendants call their causal mask, of shape [1, 1, n, n], "bias".
  const bool causalMask = parts.back() == "bias" && tensor.shape.size() == 4 &&
                          tensor.shape[0] == 1 && tensor.shape[1] == 1 &&
                          tensor.shape[2] == tensor.shape[3];

  if (isOptimizerState(parts, leaf)) return "optimizer state";
  if (isRunningStatistic(leaf)) return "running statistic";
  if (causalMask || endsIn(leaf, {"mask"}) || hasPhrase(leaf, {"masked", "bias"})) return "mask";
  if (hasPhrase(leaf, {"bias"}) || endsIn(leaf, {"biases"}) || endsIn(owner, {"bias"})) {
    return "bias";
  }
  if (namesNorm(owner) || namesNorm(leaf)) return "norm";
  if (endsIn(leaf, {"scale", "scales", "absmax"}) || hasPhrase(leaf, {"scale", "inv"}) ||
      hasPhrase(leaf, {"zero", "point"})) {
    return "scale of another tensor";
  }
  // In Keras, only the layer's own name says what an embedding is for.
  const std::string layer = lowerCased(label.layer);
  const bool isBare =
      leaf.size() == 1 && endsIn(leaf, {"weight", "weights", "embedding", "embeddings", "table"});
  if (namesPositionTable(isBare ? owner : leaf) ||
      (label.part == "embeddings" && !hasPhrase(wordsOf(layer), {"and"}) &&
       namesPositionTable(wordsOf(layer)))) {
    return "position table";
  }
  return {};
}

/// The same. The names of thousands of experts differ only in their numbers, which say nothing.
std::string_view recentReasonFromName(const TensorInfo& tensor) {
  constexpr std::size_t kMostKept = 256;
  if (!tensor.label.part.empty() || tensor.shape.size() == 4) return reasonFromName(tensor);
  thread_local std::unordered_map<std::string, std::string_view> recent;
  thread_local std::string pattern;
  pattern.clear();
  for (const char letter : tensor.name) {
    const bool isDigit = letter >= '0' && letter <= '9';
    if (!isDigit || !pattern.ends_with('0')) pattern += isDigit ? '0' : letter;
  }
  if (const auto known = recent.find(pattern); known != recent.end()) return known->second;
  if (recent.size() == kMostKept) recent.clear();
  return recent[pattern] = reasonFromName(tensor);
}

}  // namespace

std::string_view reasonToKeepByDefault(const TensorInfo& tensor) {
  if (tensor.purpose == Purpose::Weights) return {};
  if (tensor.purpose == Purpose::Thresholds) return "rounding a threshold changes decisions";
  if (const std::string_view reason = recentReasonFromName(tensor); !reason.empty()) return reason;
  const auto longAxes = std::count_if(tensor.shape.begin(), tensor.shape.end(),
                                      [](std::int64_t length) { return length > 1; });
  if (longAxes < 2) return "not a matrix";
  if (tensor.elements() < 1024) return "fewer than 1,024 weights";
  return {};
}

}  // namespace quantscope
