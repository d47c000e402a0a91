#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/analysis/quantizer.h"

namespace quantscope {

struct ExportFormat {
  std::string_view name;       ///< For --format: "safetensors", "hdf5".
  std::string_view extension;  ///< With its dot.
  std::string_view summary;
};

std::span<const ExportFormat> exportFormats();

/// The format that a file name implies, or null.
const ExportFormat* exportFormatFor(const std::filesystem::path& path);

struct ExportTarget {
  std::filesystem::path path;
  std::string format;    ///< Empty to go by the extension.
  bool replace = false;  ///< Whether an existing file may go. One of the model's own never does.
};

/// What an export would write.
struct ExportPlan {
  std::string format;
  std::int64_t fileBytes = 0;  ///< Exactly, headers included.
  Totals totals;
  std::vector<ResultPointer> results;
};

ExportPlan planExport(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                      const Recipe& recipe, std::string_view format, Task& task);

/// Writes the file whole or not at all. Throws FileError, DeviceError or Cancelled.
ExportPlan exportModel(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                       const Recipe& recipe, const ExportTarget& target, Task& task);

/// Writes a model's values as plain safetensors, floating and quantized tensors as `type`.
/// Returns warnings, such as of values that were clipped to the type's range.
std::vector<std::string> decodeModel(const Model& model, DataType type, const ExportTarget& target,
                                     Task& task);

}  // namespace quantscope
