// The decoded values in the source's own container, so that any framework can evaluate any scheme.

#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/keras/simulated_keras.h"
#include "engine/targets/onnx/model_copy.h"
#include "engine/targets/rows.h"
#include "engine/text.h"
#include "kernels/families/scaled_blocks/w8a8.h"

namespace quantscope {
namespace {

std::vector<FolderArray> decodedArrays(const TensorInfo& tensor, const Fit& /*fit*/,
                                       DataType /*modelType*/) {
  return {{{tensor.name, std::string(toString(tensor.type)), tensor.sourceShape(),
            tensor.readableBytes()},
           FolderArray::Origin::Decoded}};
}

class SimulatedFolder : public Arrangement {
 public:
  explicit SimulatedFolder(SourceFolder source) : source_(std::move(source)) {}

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    return assignScheme(tensor, wanted);
  }

  std::string extension() const override { return {}; }
  bool storesDecoded() const override { return true; }

  bool isFolderAt(const std::filesystem::path& destination) const override {
    return lowerCased(destination.extension().string()) != ".safetensors" && !isGraph(destination);
  }

  std::vector<std::string> runtimes(const ExportInput& input) const override {
    if (isGraph(input.destination.path)) return {"ONNX Runtime"};
    // Plain floats load wherever the source did, if they are still in the source's kind of file.
    const std::string& format = source_.model->catalogue().format;
    if (source_.config && !source_.config->modelType.empty()) return {"transformers"};
    if (format == "safetensors" || format == "PyTorch") return {"PyTorch"};
    return {};
  }

  std::int64_t mostOverhead(const PreparedModel& model) const override {
    std::int64_t bytes = mostFolderOverhead(source_, 1, 0);
    for (const TensorInfo& tensor : model.tensors()) bytes += tensor.readableBytes();
    return bytes;
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    if (isGraph(input.destination.path))
      return onnx::layOutSimulated(onnx::Source(input.model->opened().catalogue()), input);
    return isFolderAt(input.destination.path)
               ? layOutFolder(input, source_, {}, decodedArrays, task)
               : layOutWeightFile(input, source_, decodedArrays, task);
  }

 private:
  bool isGraph(const std::filesystem::path& destination) const {
    return source_.model->catalogue().format == "ONNX" &&
           lowerCased(destination.extension().string()) == ".onnx";
  }

  SourceFolder source_;
};

Arranged arrangeFolder(const std::shared_ptr<const Model>& source, Task& task) {
  const SourceFolder folder = openSourceFolder(source, task);
  return {contentsOf(folder.model), std::make_shared<SimulatedFolder>(folder), folder.notices};
}

std::string modelRefusal(const Catalogue& model) {
  if (model.format == "keras" && model.files.size() > 1) {
    return "is a Keras model in several files; save it as one";
  }
  return folderRefusal(model);
}

Arranged arrange(const std::shared_ptr<const Model>& source, Task& task) {
  const std::string& format = source->catalogue().format;
  if (format == "XGBoost") return xgboostTarget().arrange(source, task);
  Arranged arranged =
      format == "keras" ? arrangeSimulatedKeras(source) : arrangeFolder(source, task);
  arranged.notices.emplace_back(
      "a simulated export is as large as the unquantized model; a tensor's size is what its scheme "
      "would take");
  return arranged;
}

}  // namespace

Target simulatedTarget() {
  return {.name = "simulated",
          .summary = "The decoded values of any scheme, in the source's own container and types",
          .runtimes = "transformers, PyTorch, Keras or ONNX Runtime, as the source",
          .candidates = safetensorsTarget().candidates,
          .refusal = [](const Scheme& scheme) -> std::string {
            return quantizesInputs(scheme) ? "plain weights cannot quantize their inputs" : "";
          },
          .modelRefusal = modelRefusal,
          .arrange = arrange};
}

}  // namespace quantscope
