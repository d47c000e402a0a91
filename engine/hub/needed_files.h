#pragma once

#include <functional>
#include <string>

#include "engine/hub/listing.h"
#include "engine/readers/hub_cache.h"

namespace quantscope::hub {

/// Gives the text of one of a repository's files.
using TextReader = std::function<std::string(const std::string& file)>;

/// Those of `all` that opening, running and exporting the model reads: one set of weights, with
/// its configs, tokenizer and licence. Throws FileError if there is no model, or no clear one.
Files neededFiles(const HubName& name, const Files& all, const TextReader& read);

}  // namespace quantscope::hub
