// What the Hub sends: the listing of a repository. The input stands for its other files too.

#include <cstdlib>

#include "engine/hub/needed_files.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {

void test(Input input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  const hub::Listing listing = hub::parseListing(text, "org/name");
  const auto read = [&](const std::string&) { return std::string(text); };
  for (const auto& [name, blob] : hub::neededFiles({"org/name", {}}, listing.files, read)) {
    const std::filesystem::path link = std::filesystem::path("/cache") / listing.commit / name;
    if (!link.native().starts_with("/cache/") || link != link.lexically_normal()) std::abort();
  }
}

}  // namespace quantscope::fuzz
