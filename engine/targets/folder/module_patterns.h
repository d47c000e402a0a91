#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/architecture/model_spec.h"

namespace quantscope {

/// A module that a quantization_config has to name.
struct NamedModule {
  std::string path;        ///< As in the checkpoint.
  std::size_t group = 0;   ///< The same for modules that are stored alike.
  bool isExperts = false;  ///< Stands for all the routed experts within it.

  auto operator<=>(const NamedModule&) const = default;
};

/// The group of those that are not quantized.
constexpr std::size_t kKeptGroup = 0;

/// The regular expression that matches this text.
std::string escapedPattern(std::string_view text);

/// Names modules by regular expressions for Python's `re.match`. A loader matches them against its
/// own names, which may differ from the checkpoint's: it renames layers, and a head adds a prefix
/// that the bare model lacks. So each pattern is the shortest end of a path, under each of its
/// spellings, that no module of another group shares.
class ModulePatterns {
 public:
  ModulePatterns(const ModelSpec& spec, std::span<const NamedModule> modules);

  /// Modules that differ only in their layer share a pattern. The kept group also takes in the
  /// poolers and heads that the checkpoint lacks and a loading class may add.
  std::vector<std::string> patternsOf(std::size_t group) const;

  /// Whether some spelling of a quantized module starts or ends with this text.
  bool overlapsQuantized(const std::string& text) const;

 private:
  std::vector<std::string> patternsWhere(
      const std::function<bool(const NamedModule&)>& wanted) const;

  std::vector<NamedModule> spellings_;
  std::map<std::string, std::optional<std::size_t>> groupByEnd_;  ///< Nothing where they differ.
};

}  // namespace quantscope
