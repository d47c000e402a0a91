#include "engine/publish/reproduction.h"

#include "engine/publish/origin.h"
#include "engine/publish/shell_words.h"
#include "engine/readers/hub_cache.h"

namespace quantscope {

std::string lastPartOf(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path full = absolute(path, ignored).lexically_normal();
  return (full.has_filename() ? full : full.parent_path()).filename();
}

Reproduction::Reproduction(const Catalogue& opened) {
  if (opened.path.empty()) {
    line_ += " --sample";
    return;
  }
  std::error_code ignored;
  const std::filesystem::path found = absolute(resolveModelPath(opened.path), ignored);
  if (const CachedPlace cached = cachedPlaceOf(found); !cached.repository.empty()) {
    const std::string within = found.lexically_normal().lexically_relative(cached.snapshot);
    line_ +=
        ' ' + shellQuoted(cached.repository + (within == "." ? "" : '/' + within)) + " --download";
  } else {
    // A file with a config.json beside it needs its folder.
    const bool isAlone = is_directory(found, ignored) || homeOf(opened).empty();
    const std::string name =
        (isAlone ? "" : lastPartOf(found.parent_path()) + '/') + lastPartOf(found);
    needs_.push_back(name.starts_with('-') ? "./" + name : name);
    line_ += ' ' + shellQuoted(needs_.back());
  }
}

void Reproduction::add(std::string_view option, std::string_view value) {
  line_.append(" ").append(option).append(" ").append(shellQuoted(value));
}

void Reproduction::addInput(std::string_view option, const std::filesystem::path& path) {
  if (path.empty()) return;
  const std::string& name = needs_.emplace_back(lastPartOf(path));
  add(option, name.starts_with('-') ? "./" + name : name);
}

void Reproduction::addCheck(const ScoredInput& input) {
  std::error_code ignored;
  addInput(is_directory(input.path, ignored) ? "--inputs" : "--text", input.path);
  add("--tokens", std::to_string(input.tokens));
  if (input.context > 0) add("--context", std::to_string(input.context));
}

}  // namespace quantscope
