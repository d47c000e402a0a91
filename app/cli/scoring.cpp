#include "app/cli/scoring.h"

#include <fmt/core.h>

#include "app/cli/option_values.h"
#include "engine/quality/text_file.h"

namespace quantscope::cli {

std::int64_t parseTokens(const std::string& option, const std::string& text) {
  const std::int64_t count = numberOf<std::int64_t>(text).value_or(0);
  if (count < ScoredInput::kLeastContext || count > ScoredInput::kMostTokens) {
    reject(option, text,
           fmt::format("a number from {} to {}", ScoredInput::kLeastContext,
                       ScoredInput::kMostTokens));
  }
  return count;
}

void takeScoredTokens(Declarer& declarer, const std::shared_ptr<ScoredInput>& input) {
  declarer.takeOption(
      "--tokens", "N", "How many of its first tokens, or files, to run (default 4096)",
      [input](const std::string& text) { input->tokens = parseTokens("--tokens", text); });
}

void takeScoredChunks(Declarer& declarer, const std::shared_ptr<ScoredInput>& input) {
  takeScoredTokens(declarer, input);
  declarer.takeOption(
      "--context", "N", "Tokens in a chunk, whose second half is scored (default 512)",
      [input](const std::string& text) { input->context = parseTokens("--context", text); });
}

std::shared_ptr<ScoredInput> takeScoredInput(Declarer& declarer) {
  auto input = std::make_shared<ScoredInput>(ScoredInput{.tokens = 0});
  takeScoredChunks(declarer, input);
  return input;
}

ScoredInput settled(ScoredInput input, const Options& options) {
  input.path = options.scored;
  if (input.tokens == 0) input.tokens = std::max(ScoredInput().tokens, input.context);
  if (input.tokens < input.context) {
    throw UsageError(fmt::format("--tokens must be at least the --context of {}", input.context));
  }
  for (const std::filesystem::path& output : {options.savedRecipe, options.output.path}) {
    if (wouldReplace(output, input.path)) {
      throw FileError(output, "is an input of this command; choose another name");
    }
  }
  return input;
}

std::vector<std::vector<std::string>> qualityLines(const Evaluation& evaluation,
                                                   const ScoredInput& input) {
  const Quality& quality = evaluation.quality;
  const bool isKl = quality.figure == Figure::Kl;
  std::vector<std::vector<std::string>> lines{
      {titleOf(quality.figure),
       fmt::format("{}{}, {} percentile {}", formatQuality(quality), isKl ? " nats" : "",
                   isKl ? "99th" : "1st", formatDivergence(quality.figure, quality.p99))},
      {"Verdict", verdictOf(quality).title}};
  if (quality.top1Agreement) {
    lines.push_back({"Top-1 agreement", fmt::format("{:.1f}%", 100 * *quality.top1Agreement)});
  }
  if (quality.perplexity && quality.originalPerplexity) {
    lines.push_back({"Perplexity", fmt::format("{:.3f} → {:.3f}", *quality.originalPerplexity,
                                               *quality.perplexity)});
  }
  if (!input.kvType.empty()) lines.push_back({"KV cache", input.kvType});
  lines.push_back({"Scored", fmt::format("{} of {}, on the {}",
                                         formatCount(quality.scored, evaluation.network.unit),
                                         input.name().string(), evaluation.network.device)});
  return lines;
}

}  // namespace quantscope::cli
