// What the Hub sends: the listing of a repository. The input stands for its other files too,
// and what follows a zero byte for its tree.

#include <cstdlib>

#include "engine/hub/needed_files.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {

void test(Input input) {
  const std::string_view all(reinterpret_cast<const char*>(input.data()), input.size());
  const std::string_view text = all.substr(0, all.find('\0'));
  const auto tree = [&](const std::string&) { return std::string(all.substr(all.find('\0') + 1)); };
  const hub::Listing listing = hub::parseListing(text, "org/name", tree);
  const auto read = [&](const std::string&) { return std::string(text); };
  for (const auto& [name, blob] : hub::neededFiles({"org/name", {}}, listing.files, read)) {
    const std::filesystem::path link = std::filesystem::path("/cache") / listing.commit / name;
    if (!link.native().starts_with("/cache/") || link != link.lexically_normal()) std::abort();
  }
}

}  // namespace quantscope::fuzz
