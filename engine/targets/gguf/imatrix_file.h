#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/model/model.h"
#include "engine/platform/output_file.h"

namespace quantscope::gguf {

/// Throws FileError unless llama.cpp's names are known for some of the model's layers.
void requireImatrixNames(const Model& model);

/// Writes the importance in a calibration of the model as llama-imatrix would, and commits `file`.
/// Gives what the user should know. Throws FileError.
std::vector<std::string> writeImatrix(const Model& model, const std::filesystem::path& calibration,
                                      OutputFile& file);

}  // namespace quantscope::gguf
