#pragma once

#include <string>
#include <vector>

namespace quantscope::hub {

/// The names that open from the cache, in order: `org/name`, or `org/name/FILE` for each of several
/// models in a repository. It goes by the names of files, and leaves out what has no weights.
std::vector<std::string> cachedModels();

}  // namespace quantscope::hub
