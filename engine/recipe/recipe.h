#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/schemes/scheme.h"

namespace quantscope {

/// A scheme, or nothing for `keep`.
using OptionalScheme = std::optional<Scheme>;

/// Reads `keep` or a scheme. Throws SchemeError. The option `codebook=FILE` becomes the levels in
/// that file, which is looked for in `folder` and may give a FileError.
OptionalScheme parseChoice(std::string_view text, const std::filesystem::path& folder = {});

/// Whether parseChoice would read a file.
bool namesCodebookFile(std::string text);

std::string toString(const OptionalScheme& choice);

/// As toString, but without a codebook's numbers, so that it fits a table.
std::string shortName(const OptionalScheme& choice);

/// Says which scheme each tensor gets.
struct Recipe {
  struct Rule {
    std::string match;  ///< A glob over the whole name.
    OptionalScheme scheme;
    bool ofPreset = false;  ///< As the preset wrote it, and so not the user's own.

    bool operator==(const Rule& other) const {
      return match == other.match && scheme == other.scheme;
    }
  };

  OptionalScheme defaultScheme;
  std::vector<Rule> rules;  ///< The first that matches wins.
  bool all = false;         ///< Give the default to biases, norms and small tensors too.
  std::string preset;       ///< The one that it started from, as "Q4_K_M", if any.

  /// The first rule that matches a tensor's name, or null. For many names, use a RuleIndex.
  const Rule* ruleFor(const std::string& name) const;

  bool operator==(const Recipe&) const = default;
};

/// The pattern that matches this name and no other.
std::string exactPattern(std::string_view name);

/// The one name that a pattern without wildcards matches.
std::optional<std::string> exactName(std::string_view pattern);

/// The same in every locale.
bool patternMatches(const std::string& pattern, const std::string& name);

}  // namespace quantscope
