#include "engine/platform/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <cstring>

namespace quantscope {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path cacheFolder() {
  std::filesystem::path cache = environment("XDG_CACHE_HOME");
  if (!cache.is_absolute()) cache = withHomeExpanded("~/.cache");
  return cache / "quantscope";
}

std::filesystem::path runningProgram() { return "/proc/self/exe"; }

std::int64_t physicalMemory() { return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE); }

std::string withHomeExpanded(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  if (end == 1) return environment("HOME") + path.substr(1);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwnam_r(path.substr(1, end - 1).c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir + path.substr(end) : path;
}

std::string withVariablesExpanded(std::string path) {
  const auto isOfName = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (std::size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const bool braced = path[at + 1] == '{';
    const std::size_t first = at + (braced ? 2 : 1);
    std::size_t end = first;
    while (isOfName(path[end])) ++end;
    const char* value = std::getenv(path.substr(first, end - first).c_str());
    if (value == nullptr || (braced && path[end] != '}')) {
      at = end;
      continue;
    }
    path.replace(at, end + (braced ? 1 : 0) - at, value);
    at += std::strlen(value);
  }
  return path;
}

}  // namespace quantscope
