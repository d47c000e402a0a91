#pragma once

#include <filesystem>
#include <memory>

#include "engine/model/contents.h"
#include "engine/report/outcome.h"

namespace quantscope {

class OutputFile;
struct Sweep;

/// The sweep that is saved with an analysis: that of the window's page, for the model and for each
/// tensor. Unless it is to be `complete`, it has lattices and trellises only beside a small scheme.
/// Of a saved analysis, the one that it has, which may be null.
std::shared_ptr<const Sweep> sweepToSave(Quantizer& quantizer, const ModelPointer& model,
                                         const Recipe& recipe, bool complete, Task& task);

/// Writes and commits `file`, which lies at `path`. `sweep` may be null. Throws FileError or
/// Cancelled.
void saveAnalysis(const Outcome& outcome, const Recipe& recipe, const Sweep* sweep,
                  OutputFile& file, const std::filesystem::path& path, Task& task);

/// `datasets` are those of any file, as its reader lists them.
bool isSavedAnalysis(const Contents& datasets);

/// A model with FixedResults and no weights. Throws FileError.
ModelPointer openSavedAnalysis(const Contents& datasets, const std::filesystem::path& path);

}  // namespace quantscope
