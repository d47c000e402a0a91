#include "engine/export/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/export/container_plan.h"
#include "engine/export/tensor_copy.h"
#include "engine/io/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

struct Exporter {
  ExportFormat format;
  std::string_view otherExtension;
  FilePlanner plan;
};

constexpr std::array kExporters{
    Exporter{{"safetensors", ".safetensors", "Quantscope's container as a safetensors file"},
             "",
             planSafetensorsContainer},
    Exporter{{"hdf5", ".h5", "Quantscope's container as an HDF5 file"}, ".hdf5", planHdf5Container},
};

const Exporter* exporterImpliedBy(const fs::path& path) {
  const std::string extension = lowerCased(path.extension().string());
  if (extension.empty()) return nullptr;
  for (const Exporter& exporter : kExporters) {
    if (extension == exporter.format.extension || extension == exporter.otherExtension) {
      return &exporter;
    }
  }
  return nullptr;
}

const Exporter& chooseExporter(std::string_view format, const fs::path& path) {
  std::string choices;
  for (const Exporter& exporter : kExporters) {
    if (format.empty() ? &exporter == exporterImpliedBy(path)
                       : exporter.format.name == lowerCased(format)) {
      return exporter;
    }
    choices += fmt::format("{}{} ({})", choices.empty() ? "" : ", ", exporter.format.name,
                           exporter.format.extension);
  }
  const std::string problem = format.empty() ? "its extension does not tell the format"
                                             : "there is no format " + inQuotes(format);
  throw FileError(path, fmt::format("{}; the formats are {}", problem, choices));
}

/// The tensor as the export will hold it.
TensorInfo storedForm(TensorInfo tensor, const TensorResult& result) {
  const Assignment& assignment = result.assignment;
  if (tensor.dequantized) {
    tensor.typeName = toString(tensor.type);
    tensor.storedBytes = tensor.readableBytes();
  }
  if (!assignment.scheme) return tensor;
  const Statistics& statistics = result.statistics;
  tensor.packed = PackedForm{*assignment.scheme, assignment.matrix,
                             tensor.packed ? tensor.packed->originalType : tensor.type,
                             StoredError{statistics.mse(), statistics.sqnrDb(), statistics.maxError,
                                         statistics.cosineSimilarity()}};
  tensor.type = DataType::F32;
  tensor.typeName = toString(*assignment.scheme);
  tensor.storedBytes = assignment.bytes;
  return tensor;
}

std::pair<ExportPlan, FilePlan> plan(Quantizer& quantizer,
                                     const std::shared_ptr<const Model>& model,
                                     const Recipe& recipe, const Exporter& exporter,
                                     const fs::path& path, Task& task) {
  ExportPlan summary{.format = std::string(exporter.format.name),
                     .results = quantizer.analyze(model, recipe, task)};
  summary.totals = totalsOf(*model, summary.results);
  std::vector<TensorInfo> tensors = model->tensors();
  for (const ResultPointer& result : summary.results) {
    tensors[result->tensor] = storedForm(std::move(tensors[result->tensor]), *result);
  }
  FilePlan file = exporter.plan(model->catalogue(), std::move(tensors), path, task);
  summary.fileBytes = file.frame.fileBytes;
  return {std::move(summary), std::move(file)};
}

}  // namespace

std::span<const ExportFormat> exportFormats() {
  static constexpr auto kFormats = [] {
    std::array<ExportFormat, kExporters.size()> formats;
    std::ranges::transform(kExporters, formats.begin(), &Exporter::format);
    return formats;
  }();
  return kFormats;
}

const ExportFormat* exportFormatFor(const fs::path& path) {
  const Exporter* exporter = exporterImpliedBy(path);
  return exporter != nullptr ? &exportFormats()[exporter - kExporters.data()] : nullptr;
}

ExportPlan planExport(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                      const Recipe& recipe, std::string_view format, Task& task) {
  const fs::path subject = fmt::format("the export of {}", model->catalogue().title);
  return plan(quantizer, model, recipe, chooseExporter(format, subject), subject, task).first;
}

ExportPlan exportModel(Quantizer& quantizer, const std::shared_ptr<const Model>& model,
                       const Recipe& recipe, const ExportTarget& target, Task& task) {
  OutputFile file(target.path, target.replace, model->catalogue().files);
  const Exporter& exporter = chooseExporter(target.format, target.path);
  // Announced before the analysis, so that progress does not jump back after it.
  for (const TensorInfo& tensor : model->tensors()) task.expect(tensor.readableBytes());
  auto [summary, layout] = plan(quantizer, model, recipe, exporter, target.path, task);

  layout.frame.writeTo(file);
  for (const ResultPointer& result : summary.results) {
    const auto offsets = std::span(layout.frame.offsets).subspan(layout.firstArray[result->tensor]);
    if (result->assignment.scheme) {
      quantizer.encode(model, *result, task,
                       [&](int plane, std::int64_t offset, std::span<const std::byte> bytes) {
                         file.write(offsets[plane] + offset, bytes);
                       });
    } else {
      copyTensor(*model, result->tensor, file, offsets, task);
    }
  }
  task.advance(0);  // The last chance to cancel.
  file.commit();
  return std::move(summary);
}

}  // namespace quantscope
