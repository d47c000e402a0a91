// A Uni-Quant archive: the model's JSON, two settings, and all weights in a row without names.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/io/views.h"
#include "engine/targets/keras/keras_file.h"
#include "engine/targets/keras/layer_weights.h"
#include "engine/targets/keras/uniq_limits.h"
#include "engine/targets/plain_values.h"
#include "engine/targets/rows.h"
#include "engine/text.h"
#include "engine/writers/output.h"
#include "engine/writers/zip_frame.h"

namespace quantscope {
namespace {

struct Weight {
  std::string name;
  Extent values;  ///< As float32.
};

std::string uniqRefusal(const Scheme& scheme) {
  const bool known = scheme.type->name == "uniquant4" || scheme.type->name == "uniquant8";
  return known ? "" : "it has only uniquant4 and uniquant8";
}

std::string uniqModelRefusal(const Catalogue& model) {
  if (model.format == "XGBoost") {
    return "Uni-Quant stores an XGBoost model as a pickle and leaves its predictions unchanged; "
           "export it as xgboost";
  }
  if (model.format != "keras" || model.files.size() != 1) {
    return "is not a Keras model in one .keras or .h5 file, which is all that Uni-Quant holds";
  }
  return {};
}

class Uniq : public Arrangement {
 public:
  Uniq(std::string config, std::vector<Weight> weights)
      : config_(std::move(config)), weights_(std::move(weights)) {}

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (tensor.shape.back() >= wanted.blockSize) return assignScheme(tensor, wanted);
    return keptAssignment(
        tensor, fmt::format("Uni-Quant keeps rows shorter than a block of {}", wanted.blockSize));
  }

  std::string extension() const override { return ".uniq"; }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    constexpr std::int64_t kHeadersAndSettings = 1024;
    return std::ssize(config_) + kHeadersAndSettings;
  }

  ExportLayout layOut(const ExportInput& input, Task& layingOut) const override {
    const std::string settings = settingsOf(input);
    requirePositiveVariances(input, layingOut);
    std::int64_t bytes = 0;
    for (const ResultPointer& result : input.results) bytes += result->assignment.bytes;
    const ZipFrame archive({{"model.json", std::ssize(config_)},
                            {"quant.json", std::ssize(settings)},
                            {"quant.bin", bytes}});
    const auto write = [=, this, &input](Quantizer& quantizer, Output& output, Task& task) {
      archive.writeTo(output.file(), [&](std::size_t member, const ByteSink& sink) {
        if (member == 2) return streamWeights(quantizer, input, task, sink);
        sink(std::as_bytes(std::span(member == 0 ? config_ : settings)));
      });
    };
    return {{{"", archive.fileBytes()}}, write};
  }

 private:
  /// A reader tells which tensors are quantized by their width alone.
  static std::string settingsOf(const ExportInput& input) {
    const OptionalScheme& scheme = input.defaultScheme;
    std::int64_t blockSize = scheme ? scheme->blockSize : 2;
    for (const ResultPointer& result : input.results) {
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      if (result->assignment.scheme || tensor.shape.back() < blockSize) continue;
      if (scheme) {
        throw FileError(input.subject,
                        fmt::format("Uni-Quant cannot leave {} unquantized ({}); mend its values, "
                                    "or export the model as simulated",
                                    inQuotes(tensor.name), result->assignment.reason));
      }
      blockSize = roundUp(tensor.shape.back() + 1, 2);
    }
    return fmt::format(R"({{"pack_size": "{}", "quant_size": "{}", "source": "tf"}})", blockSize,
                       scheme ? scheme->type->bits : 8);
  }

  void streamWeights(Quantizer& quantizer, const ExportInput& input, Task& task,
                     const ByteSink& sink) const {
    for (const Weight& weight : weights_) {
      const TensorResult& result = *input.results[input.model->find(weight.name).value()];
      if (result.assignment.scheme) {
        quantizer.readPacked(
            input.model, result, task,
            [&](int, std::int64_t, std::span<const std::byte> bytes) { sink(bytes); });
      } else {
        streamBytes(byteSwapped(weight.values, sizeof(float)), task, sink);
        task.advance(weight.values.size);
      }
    }
  }

  std::string config_;
  std::vector<Weight> weights_;  ///< In the archive's order.
};

Arranged arrangeForUniq(const std::shared_ptr<const Model>& source, Task& /*task*/) {
  const std::filesystem::path& path = source->catalogue().path;
  std::optional<std::string> config = kerasConfigOf(openKerasFile(source->catalogue()), path);
  if (!config) {
    throw FileError(path,
                    "holds weights without their model, which Uni-Quant needs; save the whole "
                    "model as .keras");
  }
  const std::vector<KerasLayer> layers = parseKerasLayers(*config, path);
  requireKnownLayers(layers, path);
  config = withBuildShapes(*config, *source, matchLayerWeights(*source, layers));
  requireReadableByUniQuant(*config, path);

  Arranged arranged{contentsOf(source)};
  std::vector<StoredTensor> all = std::exchange(arranged.contents.tensors, {});
  std::vector<Weight> weights;
  for (const auto& [layer, tensors] : matchLayerWeights(*source, parseKerasLayers(*config, path))) {
    const std::vector<KerasWeight> expected = weightsOf(layer);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      StoredTensor& tensor = arranged.contents.tensors.emplace_back(std::move(all[tensors[i]]));
      if (tensor.info.shape != expected[i].shape || !isFloating(tensor.info.type) ||
          tensor.info.elements() == 0) {
        throw FileError(path,
                        fmt::format("{} is not the floating array of {} that its config "
                                    "describes; export it as simulated",
                                    inQuotes(tensor.info.name), formatShape(expected[i].shape)));
      }
      if (expected[i].part == "moving_variance") tensor.info.purpose = Purpose::Variances;
      convertTo(DataType::F32, tensor);
      weights.push_back({tensor.info.name, tensor.values});
    }
  }

  if (const std::int64_t others = std::ssize(all) - std::ssize(weights); others > 0) {
    arranged.notices.push_back(fmt::format("the archive leaves out the state of training ({})",
                                           formatCount(others, "tensor")));
  }
  arranged.arrangement = std::make_shared<Uniq>(withoutTraining(*config, path), std::move(weights));
  return arranged;
}

}  // namespace

Target uniqTarget() {
  return {.name = "uniq",
          .extension = ".uniq",
          .summary = "A Uni-Quant archive of a Keras model",
          .runtimes = "Uni-Quant",
          .candidates = {"uniquant4", "uniquant4:b128", "uniquant4:b64", "uniquant4:b16",
                         "uniquant8:b128", "uniquant8"},
          .refusal = uniqRefusal,
          .modelRefusal = uniqModelRefusal,
          .arrange = arrangeForUniq,
          .oneScheme = true};
}

}  // namespace quantscope
