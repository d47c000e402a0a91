#include "engine/platform/glob.h"

#include <fnmatch.h>

#include <clocale>

namespace quantscope {

bool globMatches(const std::string& pattern, const std::string& name) {
  // Qt adopts the user's locale, in which ? and [a-z] mean other things than on the command line.
  static const locale_t kPlain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t before = uselocale(kPlain);
  const bool matches = fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  uselocale(before);
  return matches;
}

}  // namespace quantscope
