#include <fmt/core.h>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/alignment.h"
#include "engine/model/tensor_titles.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

void runInfo(const Options& options) {
  const ModelPointer model = unaligned(modelOf(options));
  if (options.json) return printInfoJson(*model);

  Table tensors({{"Tensor"},
                 {"Layer"},
                 {"Type"},
                 {"Shape", kRight},
                 {"Weights", kRight},
                 {"Size", kRight},
                 {"SQNR dB", kRight},
                 {"Note"}});
  std::int64_t weights = 0;
  std::int64_t bytes = 0;
  std::int64_t constants = 0;
  bool countable = true;
  for (const TensorInfo& tensor : model->tensors()) {
    const bool recorded = tensor.packed && tensor.packed->error;
    if (isGraphConstant(model->catalogue(), tensor)) {
      ++constants;
    } else {
      tensors.add({tensor.name, labelTextOf(tensor), tensor.typeName,
                   formatShape(tensor.sourceShape()), formatCount(tensor.elements()),
                   formatBytes(tensor.storedBytes),
                   recorded ? formatSqnr(tensor.packed->error->sqnrDb) : "",
                   tensor.tiedTo.empty() ? tensor.note : "tied to " + tensor.tiedTo});
    }
    if (!tensor.tiedTo.empty()) continue;
    weights += tensor.elements();
    bytes += tensor.storedBytes;
    countable &= tensor.bareCodes != BareCodes::Packed;
  }
  tensors.print();
  if (!model->tensors().empty()) print("\n");

  const Catalogue& catalogue = model->catalogue();
  Table summary({{}, {}});
  summary.add({"Model", describeModel(*model)});
  if (!catalogue.files.empty()) {
    summary.add(
        {"Format", catalogue.format + ", " + formatCount(std::ssize(catalogue.files), "file")});
  }
  summary.add(
      {"Holds",
       fmt::format("{}, {}, {}", formatCount(std::ssize(model->tensors()), "tensor"),
                   countable ? formatCount(weights, "weight") : "an unknown number of weights",
                   formatBytes(bytes))});
  if (constants > 0)
    summary.add({"Not listed", formatCount(constants, "graph constant") + "; --json has all"});
  summary.print();
}

}  // namespace

void declareInfo(Declarer& declarer) {
  declarer.begin("info", runInfo, "List a model's tensors",
                 {"model.safetensors", "model-folder --json"});
  declarer.takeModel("MODEL");
}

}  // namespace quantscope::cli
