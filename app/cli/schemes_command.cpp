#include <fmt/core.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/json_output.h"
#include "app/cli/table.h"
#include "engine/targets/gguf/mixtures.h"

namespace quantscope::cli {
namespace {

/// With the default in front.
std::string groupingsOf(const SchemeType& type) {
  if (type.scales.front() == ScaleType::None) return "none";
  std::string text;
  for (const Grouping grouping : type.groupings) {
    if (!text.empty()) text += ", ";
    const BlockRule& block = type.block;
    if (grouping != Grouping::Block) {
      text += toString(grouping);
    } else if (block.smallest == block.largest) {
      text += fmt::format("b{}", block.preferred);
    } else if (block.powersOfTwo) {
      text += fmt::format("b{} ({}, {} ... {})", block.preferred, block.smallest,
                          2 * block.smallest, block.largest);
    } else {
      text += fmt::format("b{} ({} to {} by {})", block.preferred, block.smallest, block.largest,
                          block.step);
    }
  }
  return text;
}

template <class Option>
std::string listOf(const std::vector<Option>& options) {
  std::string text;
  for (const Option option : options)
    text.append(text.empty() ? "" : ", ").append(toString(option));
  return text;
}

void printPresets() {
  Table presets({{"Presets"}, {"For --recipe, as llama-quantize has them"}});
  for (const gguf::MixtureGroup& group : gguf::mixtureGroups()) {
    std::string names;
    for (const gguf::Mixture& mixture : group.mixtures) {
      names.append(names.empty() ? "" : ", ").append(mixture.name);
    }
    presets.add({std::string(group.title), names});
  }
  presets.print();
}

void runSchemes(const Options& options) {
  if (options.json) return printSchemesJson();

  Table schemes({{"Family"},
                 {"Name"},
                 {"Bits", kRight},
                 {"Blocks"},
                 {"Scale"},
                 {"Options"},
                 {"Falls back to"}});
  Table summaries({{}, {}});
  std::vector<Flag> flags;
  const std::span<const SchemeType> table = schemeTable();
  std::size_t firstAlike = 0;
  for (std::size_t i = 0; i < table.size(); ++i) {
    const SchemeType& type = table[i];
    const bool opensFamily = i == 0 || table[i - 1].family != type.family;
    schemes.add({std::string(opensFamily ? type.family : ""), type.name, std::to_string(type.bits),
                 groupingsOf(type), listOf(type.scales),
                 listOf(type.flags) + (type.takesCodebook ? ", codebook=FILE" : ""),
                 std::string(type.fallback)});
    for (const Flag flag : type.flags) {
      if (std::find(flags.begin(), flags.end(), flag) == flags.end()) flags.push_back(flag);
    }
    if (i + 1 < table.size() && table[i + 1].summary == type.summary) continue;
    summaries.add({firstAlike == i ? type.name : table[firstAlike].name + " to " + type.name,
                   std::string(type.summary)});
    firstAlike = i + 1;
  }
  schemes.add({"", "keep"});
  summaries.add({"keep", "Leaves a tensor as it is."});
  for (const Flag flag : flags) {
    summaries.add({std::string(toString(flag)), std::string(describe(flag))});
  }

  summaries.add({"codebook=FILE", "Use the levels in a file: JSON, plain numbers or .npy."});
  Table aliases({{"Alias"}, {"Stands for"}});
  for (const SchemeAlias& alias : schemeAliases()) {
    aliases.add({std::string(alias.name), std::string(alias.scheme)});
  }

  schemes.print();
  print("\n");
  aliases.print();
  print("\n");
  summaries.print();
  print("\n");
  printPresets();
  print(
      "\nWrite a scheme as NAME[:OPTION]..., such as int3:b128:asym or kbit4:scale=f16.\n"
      "Under Blocks and Scale, the first entry is the default. A tensor falls back\n"
      "where a fixed block does not divide its rows.\n");
}

}  // namespace

void declareSchemes(Declarer& declarer) {
  declarer.begin("schemes", runSchemes, "List the schemes, their options and the presets",
                 {"--json"});
}

}  // namespace quantscope::cli
