#pragma once

#include <filesystem>
#include <string>

#include "engine/analysis/prepared_model.h"

namespace quantscope {

/// Why the model's files show that it cannot be run, or nothing. It starts no process.
std::string whyNotRunnable(const PreparedModel& model);

/// The folder with the model's config.json and tokenizer. Throws a FileError with whyNotRunnable.
std::filesystem::path folderToRun(const PreparedModel& model);

}  // namespace quantscope
