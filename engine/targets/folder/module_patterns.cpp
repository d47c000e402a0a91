#include "engine/targets/folder/module_patterns.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/architecture/module_path.h"
#include "engine/model/natural_order.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Parts = std::span<const std::string_view>;

/// Multimodal models nest their language model one way in transformers, and the other in vLLM.
constexpr const char* kNestings[] = {"language_model.model>language_model",
                                     "^model.language_model>language_model.model"};

std::string joined(Parts parts) { return fmt::to_string(fmt::join(parts, ".")); }

/// Collects patterns, and joins those that differ only in their first number.
class PatternList {
 public:
  void add(std::string_view start, Parts parts, const NamedModule& module) {
    const auto number = std::ranges::find_if(parts, isNumber);
    std::string before(start);
    std::string after;
    for (auto part = parts.begin(); part != parts.end(); ++part) {
      std::string& text = part < number ? before : after;
      if (part != number) text += spelt(*part, module);
      if (part + 1 != parts.end()) text += R"(\.)";
    }
    if (module.isExperts) after += module.group == kKeptGroup ? R"((\..*)?)" : R"(\.\d+\.\w+)";
    numbers_[{before, after + "$"}].emplace(number == parts.end() ? "" : *number);
  }

  std::vector<std::string> patterns() const {
    std::vector<std::string> all;
    for (const auto& [ends, set] : numbers_) {
      std::vector numbers(set.begin(), set.end());
      std::ranges::sort(numbers, naturalLess);
      const std::string choice = fmt::to_string(fmt::join(numbers, "|"));
      all.push_back(ends.first + (numbers.size() > 1 ? "(" + choice + ")" : choice) + ends.second);
    }
    return all;
  }

 private:
  /// transformers gives the routed experts the scheme of the first pattern with their word in it.
  static std::string spelt(std::string_view part, const NamedModule& module) {
    std::string text = escapedPattern(part);
    const std::size_t word = text.find("experts");
    if (!module.isExperts && word != std::string::npos) text.replace(word, 7, "expert[s]");
    return text;
  }

  std::map<std::pair<std::string, std::string>, std::set<std::string>> numbers_;
};

}  // namespace

std::string escapedPattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

ModulePatterns::ModulePatterns(const ModelSpec& spec, std::span<const NamedModule> modules) {
  for (const NamedModule& module : modules) {
    std::set<std::string> paths{module.path};
    for (std::string& path : spec.loadedNamesOf(module.path)) paths.insert(std::move(path));
    for (const std::string& path : std::set(paths)) {
      for (const char* nesting : kNestings) paths.insert(renamed(path, nesting).front());
    }
    for (const std::string& path : paths) {
      spellings_.push_back({path, module.group, module.isExperts});
      const std::vector<std::string_view> parts = partsOf(path, ".");
      for (std::size_t start = 0; start < parts.size(); ++start) {
        const auto [end, isNew] =
            groupByEnd_.emplace(joined(Parts(parts).subspan(start)), module.group);
        if (end->second != module.group) end->second.reset();
      }
    }
  }
}

std::vector<std::string> ModulePatterns::patternsOf(std::size_t group) const {
  std::vector<std::string> patterns =
      patternsWhere([&](const NamedModule& module) { return module.group == group; });
  if (group != kKeptGroup) return patterns;
  // All that lies outside the numbered layers, but for what is quantized there.
  std::vector<std::string> others = patternsWhere([](const NamedModule& module) {
    return module.group != kKeptGroup && !holdsAny(module.path, "#");
  });
  others.emplace_back(R"((.*\.)?\d+(\.|$))");
  patterns.push_back(fmt::format("(?!{}).+", fmt::join(others, "|")));
  return patterns;
}

std::vector<std::string> ModulePatterns::patternsWhere(
    const std::function<bool(const NamedModule&)>& wanted) const {
  PatternList list;
  for (const NamedModule& module : spellings_) {
    const std::vector<std::string_view> all = partsOf(module.path, ".");
    if (!wanted(module) || all.empty()) continue;
    const Parts parts(all);
    // From the name of the stack of layers on, or else the last part. Every head has a "dense".
    const auto layer = static_cast<std::size_t>(std::ranges::find_if(all, isNumber) - all.begin());
    const std::size_t named = layer == all.size() && all.back() == "dense" ? 2 : 1;
    const std::size_t shortest = std::max(layer, named) - named;
    const auto isOwn = [&](std::size_t start) {
      return groupByEnd_.at(joined(parts.subspan(start))).has_value();
    };
    std::size_t start = shortest;
    while (start > 0 && !isOwn(start)) --start;
    if (isOwn(start)) list.add(R"((.*\.)?)", parts.subspan(start), module);
    // The whole path was needed, or is not enough. The bare model has it without its prefix.
    if (start == 0 && !isOwn(shortest)) {
      list.add(R"((model\.)?)", parts.subspan(all.size() > 1 && all.front() == "model" ? 1 : 0),
               module);
    }
  }
  return list.patterns();
}

bool ModulePatterns::overlapsQuantized(const std::string& text) const {
  return std::ranges::any_of(spellings_, [&](const NamedModule& module) {
    return module.group != kKeptGroup &&
           (module.path.starts_with(text) || module.path.ends_with(text));
  });
}

}  // namespace quantscope
