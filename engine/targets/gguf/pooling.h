#pragma once

#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"

namespace quantscope::gguf {

/// Sets the pooling of a sentence-transformers model, and refuses its other modules. False if the
/// folder is of no such model. Throws FileError.
bool readPooling(std::string_view architecture, Folder& folder, Metadata& metadata);

}  // namespace quantscope::gguf
