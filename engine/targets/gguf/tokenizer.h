#pragma once

#include <string>
#include <vector>

#include "engine/targets/gguf/architecture.h"
#include "engine/targets/gguf/metadata.h"
#include "engine/targets/gguf/settings.h"
#include "engine/targets/gguf/vocabulary.h"

/// These throw FileError. `tokenizer` is tokenizer.json.
namespace quantscope::gguf {

/// Sets the vocabulary, the special tokens, the chat templates, the sampling, and the model's name,
/// which llama.cpp's tokenizer heeds too.
void readTokenizer(const Settings& config, const Architecture& architecture, std::string title,
                   Folder& folder, Metadata& metadata);

// Each sets the tokens and how text is cut into them, for one kind of tokenizer.
void setByteLevelBpe(const Settings& tokenizer, const Vocabulary&, Folder&, Metadata&);
void setSentencePiece(const Settings& tokenizer, const Vocabulary&, Folder&, Metadata&);
void setGemma4Bpe(const Settings& tokenizer, const Vocabulary&, Folder&, Metadata&);
void setUnigram(const Settings& tokenizer, const Vocabulary&, Folder&, Metadata&);
void setWordPiece(const Settings& tokenizer, const Vocabulary&, Folder&, Metadata&);

// The steps, with their sequences opened up.
std::vector<Settings> normalizersOf(const Settings& tokenizer);
std::vector<Settings> preTokenizersOf(const Settings& tokenizer);

/// Each as two tokens with a space between them.
std::vector<std::string> mergesOf(const Settings& model);

}  // namespace quantscope::gguf
