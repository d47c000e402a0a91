#include "engine/publish/model_card.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>

#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using CardFiles = std::vector<PublishedFile>;

/// On one line, and never as markup or a link.
std::string markdownText(std::string_view text) {
  constexpr std::string_view kMarks = "\\`*_[]<>|#&~!$@";
  const std::string shown = printable(text);
  std::string safe;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const std::string_view from = std::string_view(shown).substr(i);
    if (kMarks.find(shown[i]) != kMarks.npos || from.starts_with("://")) safe += '\\';
    safe += shown[i];
  }
  return safe;
}

/// Bare where YAML can only read it as a string. JSON's strings are YAML's too.
std::string yamlText(const std::string& text) {
  constexpr std::string_view kKeywords[] = {"y",   "n",    "yes",   "no",  "on",
                                            "off", "true", "false", "null"};
  const auto isBare = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const bool needsNone = std::ranges::all_of(text, isBare) && std::isalpha(text.front()) != 0 &&
                         std::ranges::count(kKeywords, lowerCased(text)) == 0;
  return needsNone ? text : jsonTextOf(printable(text));
}

/// Each different thing that `describe` says, with the labels of its files unless it is of all.
std::string sentencesOn(const CardFiles& files,
                        const std::function<std::string(const PublishedFile&)>& describe) {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (const PublishedFile& file : files) {
    const std::string sentence = describe(file);
    auto group = std::ranges::find(groups, sentence, [](const auto& one) { return one.first; });
    if (group == groups.end()) group = groups.insert(group, {sentence, {}});
    group->second.push_back(markdownText(file.label));
  }
  std::string text;
  for (const auto& [sentence, labels] : groups) {
    if (sentence.empty()) continue;
    text += groups.size() == 1 ? fmt::format("- {}\n", sentence)
                               : fmt::format("- {}: {}\n", fmt::join(labels, ", "), sentence);
  }
  return text;
}

std::string frontMatterFor(const ModelCard& card) {
  const Origin& origin = card.origin;
  std::string text = "---\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", key, yamlText(value));
  };
  add("license", origin.licence);
  add("license_name", origin.licenceName);
  add("license_link", origin.licenceLink);
  add("base_model", origin.baseModel);
  add("base_model_relation", origin.baseModel.empty() ? "" : "quantized");
  add("pipeline_tag", origin.pipeline);
  std::vector<std::string> tags;
  for (const PublishedFile& file : card.files) {
    if (!file.format.empty() && std::ranges::count(tags, file.format) == 0) {
      tags.push_back(file.format);
    }
  }
  text += "tags:\n";
  for (const std::string& tag : tags) text += fmt::format("- {}\n", yamlText(tag));
  return text + "- quantized\n- quantscope\n---\n";
}

std::string introductionOf(const ModelCard& card) {
  const Origin& origin = card.origin;
  const std::string original =
      origin.baseModel.empty()
          ? markdownText(card.name)
          : fmt::format("[{}]({})", markdownText(origin.baseModel), hubPageOf(origin.baseModel));
  std::string text = fmt::format("\n# {}, quantized\n\nThese are quantized versions of {}. ",
                                 markdownText(card.name), original);
  const std::string& licence = origin.licenceName.empty() ? origin.licence : origin.licenceName;
  text += licence.empty() ? "The licence of the original applies to them."
                          : fmt::format("They have its licence, {}.", markdownText(licence));
  for (const std::string& file : card.licenceFiles) {
    text += fmt::format(" See [{}]({}).", markdownText(file), file);
  }
  return text + '\n';
}

std::string tableOf(const CardFiles& files) {
  using Cell = std::function<std::string(const PublishedFile&)>;
  const auto measured = [](const std::function<std::string(const Quality&)>& cell) -> Cell {
    return [cell](const PublishedFile& file) { return file.quality ? cell(*file.quality) : ""; };
  };
  const auto first = std::ranges::find_if(files, [](auto& one) { return one.quality.has_value(); });
  const Figure figure = first == files.end() ? Figure::Kl : first->quality->figure;
  std::vector<std::pair<std::string, Cell>> columns{
      {"File", [](auto& file) { return fmt::format("[`{0}`]({0})", file.name); }},
      {"Size", [](auto& file) { return formatBytes(file.bytes); }},
      {"Bits per weight", [](auto& file) { return fmt::format("{:.2f}", file.bitsPerWeight); }},
      {titleOf(figure),
       [](auto& file) { return file.quality ? formatQuality(*file.quality) : "not measured"; }},
      {"Without error feedback",
       [&](auto& file) {
         return file.plainDivergence ? formatDivergence(figure, *file.plainDivergence) : "";
       }},
      {"Perplexity", measured([](auto& one) {
         return one.perplexity ? fmt::format("{:.3f}", *one.perplexity) : "";
       })},
      {"Same top choice", measured([](auto& one) {
         return one.top1Agreement ? fmt::format("{:.1f}%", 100 * *one.top1Agreement) : "";
       })},
      {"Verdict", measured([](auto& one) { return verdictOf(one).title; })}};
  std::erase_if(columns, [&](const auto& column) {
    return std::ranges::all_of(files, &std::string::empty, column.second);
  });

  std::string text = "|";
  std::string rule = "|";
  for (const auto& [heading, cell] : columns) {
    text += ' ' + heading + " |";
    rule += heading == "File" || heading == "Verdict" ? "---|" : "---:|";
  }
  text += '\n' + rule + '\n';
  for (const PublishedFile& file : files) {
    text += '|';
    for (const auto& [heading, cell] : columns) text += ' ' + cell(file) + " |";
    text += '\n';
  }
  return text;
}

std::string describeRuntimesOf(const PublishedFile& file) {
  return markdownText(file.loading) + '.';
}

std::string describeRoundingOf(const PublishedFile& file) {
  if (file.calibration.empty()) return "The weights were rounded without a calibration.";
  return fmt::format("The weights were rounded {} error feedback, calibrated {}.",
                     file.refinedTensors > 0 ? "with" : "without", markdownText(file.calibration));
}

std::string describeScoringOf(const PublishedFile& file) {
  if (!file.quality) {
    return fmt::format("The quality was not measured, as {}.", markdownText(file.whyNotMeasured));
  }
  std::string text = fmt::format("The figures are for {}.", markdownText(file.scoredOn));
  if (const std::optional<double>& original = file.quality->originalPerplexity) {
    text += fmt::format(" The original's perplexity there is {:.3f}.", *original);
  }
  return text;
}

std::string explainFigures(const CardFiles& files) {
  const auto first = std::ranges::find_if(files, [](auto& one) { return one.quality.has_value(); });
  if (first == files.end()) return {};
  return fmt::format(
      "- {}, and ± is the standard error of that mean. The model was run with the values that each "
      "file decodes to. A runtime's own arithmetic can add to the difference.\n",
      first->quality->figure == Figure::Kl
          ? "The KL divergence, in nats, says how far the predictions lie from the original's on "
            "average. Zero is identical"
          : "The cosine similarity compares the outputs with the original's. One is identical");
}

std::string commandsOf(const CardFiles& files) {
  std::string text = "\n## Reproducing the files\n\nRun these in this folder.";
  std::vector<std::string> needs;
  for (const PublishedFile& file : files) {
    for (const std::string& need : file.needs) {
      if (std::ranges::count(needs, markdownText(need)) == 0) needs.push_back(markdownText(need));
    }
  }
  if (!needs.empty()) {
    text += fmt::format(" They also read what is not included here: {}.", fmt::join(needs, ", "));
  }
  if (std::ranges::any_of(files, [](auto& file) { return file.refinedTensors > 0; })) {
    text += " Error feedback gives the very same bytes only on the same kind of device.";
  }
  text += "\n\n```sh\n";
  for (const PublishedFile& file : files) text += printable(file.command) + '\n';
  return text + "```\n";
}

}  // namespace

std::string markdownOf(const ModelCard& card) {
  const CardFiles& files = card.files;
  std::string text = frontMatterFor(card) + introductionOf(card) + '\n' + tableOf(files);
  if (!card.plotName.empty()) {
    text +=
        fmt::format("\n![The measured quality of each file against its size]({})\n", card.plotName);
  }
  text +=
      "\n## How they were made and measured\n\n"
      "- Quantscope " QUANTSCOPE_VERSION " wrote them.\n";
  for (const auto describe : {describeRuntimesOf, describeRoundingOf, describeScoringOf}) {
    text += sentencesOn(files, describe);
  }
  return text + explainFigures(files) + commandsOf(files);
}

}  // namespace quantscope
