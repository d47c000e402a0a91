#pragma once

#include <cstdint>
#include <string_view>

#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"

/// These throw FileError.
namespace quantscope::gguf {

/// llama.cpp's name for the way in which tokenizer.json cuts text before merging.
std::string_view preTokenizerOf(const Settings& tokenizer, Folder& folder);

/// Sets the vocabulary of `size` tokens, the special tokens, the chat templates and the sampling.
void readTokenizer(const Settings& config, std::int64_t size, Folder& folder, Metadata& metadata);

}  // namespace quantscope::gguf
