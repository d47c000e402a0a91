#include "engine/targets/folder/own_code.h"

#include <algorithm>
#include <cctype>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/io/limits.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

bool isOfDottedName(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

/// The value that follows `at`, in JSON or Python: up to the bracket that closes it, or else the
/// rest of the line.
std::string_view valueAfter(std::string_view text, std::size_t at) {
  int depth = 0;
  std::size_t end = at;
  for (bool begun = false; end < text.size(); ++end) {
    const char c = text[end];
    if (c == '{' || c == '[' || c == '(') ++depth;
    if (c == '}' || c == ']' || c == ')') --depth;
    if (begun && (depth < 0 || (depth == 0 && (c == ',' || c == '\n')))) break;
    begun |= std::string_view(" \t\r\n:=").find(c) == std::string_view::npos;
  }
  return text.substr(at, end - at);
}

/// The quoted strings in the value of each `key` in `text`.
std::vector<std::string> stringsUnder(std::string_view key, std::string_view text) {
  std::vector<std::string> strings;
  for (std::size_t at = 0; (at = text.find(key, at)) != text.npos;) {
    const std::string_view value = valueAfter(text, at + key.size());
    at += key.size() + value.size();
    for (std::size_t open = 0; (open = value.find_first_of("\"'", open)) != value.npos;) {
      const std::size_t close = std::min(value.find(value[open], open + 1), value.size());
      strings.emplace_back(value.substr(open + 1, close - open - 1));
      open = close + 1;
    }
  }
  return strings;
}

std::vector<std::string> dottedNamesIn(std::string_view text) {
  std::vector<std::string> names(1);
  for (const char c : text) {
    if (isOfDottedName(c)) {
      names.back() += c;
    } else if (!names.back().empty()) {
      names.emplace_back();
    }
  }
  if (names.back().empty()) names.pop_back();
  return names;
}

/// Each as Python spells it, as ".configuration". In `from . import a`, `a` may be a module too.
std::vector<std::string> relativeImportsIn(std::string_view code) {
  std::vector<std::string> imports;
  for (std::size_t start = 0; start < code.size();) {
    std::size_t end = std::min(code.find('\n', start), code.size());
    const std::string_view line = code.substr(start, end - start);
    const std::size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    if (line.substr(indent).starts_with("from ") || line.substr(indent).starts_with("import ")) {
      const std::string_view statement = line.substr(0, line.find('#'));
      const bool goesOn = statement.find('(') != line.npos && statement.find(')') == line.npos;
      if (goesOn) end = std::min(code.find(')', start), code.size());
      const auto names = dottedNamesIn(goesOn ? code.substr(start, end - start) : statement);
      if (names.size() > 1 && names[1].starts_with('.')) {
        imports.push_back(names[1]);
        for (std::size_t i = 3; i < names.size(); ++i) {
          imports.push_back(names[1] + (names[1].ends_with('.') ? "" : ".") + names[i]);
        }
      }
    }
    start = end + 1;
  }
  return imports;
}

class CodeFiles {
 public:
  explicit CodeFiles(fs::path folder) : folder_(std::move(folder)) {}

  /// `dotted` is relative to `package`, a folder within the model's.
  void addModule(fs::path package, std::string dotted) {
    const std::size_t dots = std::min(dotted.find_first_not_of('.'), dotted.size());
    for (std::size_t up = 1; up < dots; ++up) package /= "..";
    dotted.erase(0, dots);
    std::ranges::replace(dotted, '.', '/');
    if (dotted.empty()) return;
    add(package / (dotted + ".py"));
    for (const fs::path& part : fs::path(dotted)) {
      package /= part;
      add(package / "__init__.py");
    }
  }

  std::set<std::string> collect() {
    while (!unread_.empty()) {
      const fs::path module = unread_.back();
      unread_.pop_back();
      const std::string code = InputFile(folder_ / module).peek(0, limits::kHeaderBytes);
      for (const std::string& name : relativeImportsIn(code)) addModule(module.parent_path(), name);
      for (const char* key : {"VOCAB_FILES_NAMES", "vocab_files_names"}) {
        for (const std::string& name : stringsUnder(key, code)) add(name);
      }
    }
    return found_;
  }

 private:
  void add(const fs::path& path) {
    const fs::path name = path.lexically_normal();
    std::error_code ignored;
    const bool isHidden = std::ranges::any_of(
        name, [](const fs::path& part) { return part.native().starts_with('.'); });
    if (name.is_absolute() || isHidden || !is_regular_file(folder_ / name, ignored)) return;
    if (found_.insert(name).second && name.extension() == ".py") unread_.push_back(name);
  }

  fs::path folder_;
  std::set<std::string> found_;
  std::vector<fs::path> unread_;
};

}  // namespace

std::set<std::string> ownCodeIn(const fs::path& folder, std::span<const std::string> configs) {
  CodeFiles files(folder);
  for (const std::string& config : configs) {
    for (const char* key : {R"("auto_map")", R"("custom_pipelines")", R"("type")"}) {
      for (const std::string& reference : stringsUnder(key, config)) {
        // "org/name--module.Class" is taken from that repository, even if a copy lies here.
        const std::size_t dot = reference.rfind('.');
        if (dot == std::string::npos || reference.find("--") != std::string::npos) continue;
        files.addModule({}, reference.substr(0, dot));
      }
    }
  }
  return files.collect();
}

}  // namespace quantscope
