#pragma once

#include <filesystem>
#include <string>

#include "engine/analysis/prepared_model.h"

namespace quantscope {

/// Why the model's files show that it cannot be run, or nothing. It starts no process.
std::string whyNotRunnable(const PreparedModel& model);

/// Whether its files can turn a text into tokens, or pictures or sound into inputs. Some have both.
/// They throw as pathToRun does.
bool hasTokenizer(const PreparedModel& model);
bool hasPreprocessor(const PreparedModel& model);

/// Whether the configs in its folder name Python code, which runs only with RunnerOptions::
/// trustsCode. Without that, the model still runs if transformers knows its architecture.
bool hasOwnCode(const PreparedModel& model);

/// The folder with the model's config.json and tokenizer, or the GGUF that holds both. Throws a
/// FileError with whyNotRunnable.
std::filesystem::path pathToRun(const PreparedModel& model);

}  // namespace quantscope
