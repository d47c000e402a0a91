#pragma once

#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"

/// What changes a model's results besides its decoder's weights. These throw FileError.
namespace quantscope::gguf {

/// Sets the pooling of a sentence-transformers model, and refuses its other modules. False if the
/// folder is of no such model.
bool readPooling(std::string_view architecture, Folder& folder, Metadata& metadata);

/// Refuses a `quant_method` whose floating-point weights may not be those that its layers apply, as
/// with BitNet's, which are rounded as the model runs.
void requireKnownMethod(const Settings& config);

/// Tells of the weights outside the index, such as a draft head.
void noteSideWeights(const Catalogue& model, Folder& folder);

}  // namespace quantscope::gguf
