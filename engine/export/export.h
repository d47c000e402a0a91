#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/quality/trial.h"
#include "engine/targets/target.h"

namespace quantscope {

/// A tensor that is kept, or falls back to another scheme.
struct Deviation {
  std::size_t tensor = 0;
  std::int64_t extraBytes = 0;  ///< Beyond its size in the scheme that the recipe has for it.
};

/// What an export would write.
struct ExportPlan {
  std::string format;
  std::int64_t fileBytes = 0;  ///< Exactly, headers included.
  std::vector<ExportLayout::File> files;
  ModelPointer model;                        ///< As prepared for the format. The rest refers to it.
  std::vector<std::string> untriedRuntimes;  ///< See Arrangement::untriedRuntimes.
  std::vector<std::string> runtimes;         ///< Those that load it.
  Totals totals;
  std::vector<ResultPointer> results;
  std::vector<Deviation> deviations;  ///< The costliest first.
  std::optional<Trial> trial;         ///< Of a folder that is written, if one was asked for.
};

/// Throws what exportModel does, but checks neither `strict` nor whether the path can be written.
/// That may be empty if the format is not, though XGBoost, for one, tells JSON from UBJSON by it.
ExportPlan planExport(Quantizer& quantizer, const ModelPointer& model, const Recipe& recipe,
                      const Destination& destination, Task& task);

/// Throws the FileError with which an export would refuse the destination, and leaves nothing
/// there.
void checkOutput(const PreparedModel& prepared, const Destination& destination);

/// Throws FileError, naming `subject`, if a tensor falls back.
void refuseFallbacks(const ExportPlan& plan, const std::filesystem::path& subject);

/// Likewise, but only for what the headers of the prepared model tell.
void refuseFallbacks(const ModelPointer& prepared, const Recipe& recipe,
                     const std::filesystem::path& subject);

/// Writes the export whole or not at all. With `trial`, a folder gets its name only if it does not
/// fail that. Throws FileError, SchemeError, DeviceError or Cancelled.
ExportPlan exportModel(Quantizer& quantizer, const ModelPointer& model, const Recipe& recipe,
                       const Destination& destination, Task& task,
                       const std::optional<RunnerOptions>& trial = {});

/// Writes a model's values as plain safetensors, floating and quantized tensors as `type`.
/// Returns warnings, such as of values that were clipped to the type's range.
std::vector<std::string> decodeModel(const PreparedModel& model, DataType type,
                                     const Destination& destination, Task& task);

}  // namespace quantscope
