// The model as it is, with decoded values in its leaves.

#include <algorithm>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/analysis/quantizer.h"
#include "engine/readers/formats.h"
#include "engine/readers/xgboost/xgboost_document.h"
#include "engine/targets/rows.h"
#include "engine/targets/xgboost/document_writer.h"
#include "engine/text.h"
#include "engine/writers/output.h"

namespace quantscope {
namespace {

class Xgboost : public Arrangement {
 public:
  explicit Xgboost(std::shared_ptr<const InputFile> file)
      : file_(std::move(file)), binary_(isUbjson(file_->peek(0, 2))) {}

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (tensor.purpose != Purpose::Thresholds) return assignScheme(tensor, wanted);
    return keptAssignment(tensor, "rounding a threshold changes decisions");
  }

  std::string extension() const override { return binary_ ? ".ubj" : ".json"; }
  bool storesDecoded() const override { return true; }

  std::vector<std::string> runtimes(const ExportInput& /*input*/) const override {
    return {"XGBoost"};  // Also where it serves as `simulated`.
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    constexpr int kMostGrowth = 8;  // From a leaf written as "0," to one of nine digits.
    return kMostGrowth * file_->size();
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    // XGBoost goes by the name.
    const std::string named = lowerCased(input.destination.path.extension().string());
    const bool binary = named == ".ubj" || (named != ".json" && binary_);
    const auto quantized = std::ranges::find_if(
        input.results, [](const ResultPointer& result) { return result->fit.has_value(); });
    const TensorResult* leaves = quantized != input.results.end() ? quantized->get() : nullptr;
    const std::vector<bool> places = leaves ? xgboostWeightPlaces(file_) : std::vector<bool>();
    if (leaves && std::ranges::count(places, true) != leaves->fit->matrix.size()) {
      throw FileError(file_->path(), "changed while it was open; open it again");
    }

    std::int64_t bytes = 0;
    transcribeXgboost(file_, binary, places, std::vector<float>(std::ranges::count(places, true)),
                      task, [&](std::span<const std::byte> piece) { bytes += std::ssize(piece); });
    const auto write = [=, this, &input](Quantizer& quantizer, Output& output, Task& writing) {
      OutputFile& file = output.file();
      file.reserve(bytes);
      std::vector<float> weights;
      for (const ResultPointer& result : input.results) {
        const TensorInfo& tensor = input.model->tensors()[result->tensor];
        if (!result->fit) {
          writing.advance(tensor.readableBytes());
          continue;
        }
        quantizer.reconstruct(input.model, *result, {0, tensor.elements()}, writing,
                              [&](Range, std::span<const float>, std::span<const float> decoded) {
                                weights.insert(weights.end(), decoded.begin(), decoded.end());
                              });
      }
      transcribeXgboost(file_, binary, places, weights, writing, file.writerAt(0));
    };
    return {{{"", bytes}}, write};
  }

 private:
  std::shared_ptr<const InputFile> file_;
  bool binary_;
};

std::string boosterRefusal(const Catalogue& model) {
  return model.format == "XGBoost" ? "" : "is not an XGBoost model; choose another format";
}

Arranged arrangeBooster(const std::shared_ptr<const Model>& source, Task& /*task*/) {
  const auto file = std::make_shared<const InputFile>(source->catalogue().files.front());
  return {contentsOf(source),
          std::make_shared<Xgboost>(file),
          {"XGBoost holds leaves as float32, so the file does not shrink; their size is what the "
           "scheme would take"}};
}

}  // namespace

Target xgboostTarget() {
  return {.name = "xgboost",
          .extension = ".ubj",
          .summary = "An XGBoost model whose leaves hold the decoded values of any scheme",
          .runtimes = "XGBoost",
          .candidates = {"int8", "int2:search", "int3:search", "int4:search", "int5:search",
                         "int6:search", "int7:search"},
          .modelRefusal = boosterRefusal,
          .arrange = arrangeBooster};
}

}  // namespace quantscope
