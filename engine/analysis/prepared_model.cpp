#include "engine/analysis/prepared_model.h"

#include <utility>

#include "engine/analysis/fixed_results.h"

namespace quantscope {

std::vector<std::filesystem::path> Preparation::files() const {
  std::vector named{calibration, imatrix, activations};
  std::erase(named, std::filesystem::path());
  return named;
}

PreparedModel::PreparedModel(std::shared_ptr<const Model> weights, ModelContext context)
    : Model(*weights),
      ModelContext(std::move(context)),
      weights_(std::move(weights)),
      calibrationId_(calibrations.empty() ? 0 : newId()) {
  notices.insert(notices.begin(), catalogue().notices.begin(), catalogue().notices.end());
}

bool PreparedModel::hasWeights() const { return !fixed || fixed->hasWeights; }

std::int64_t PreparedModel::originalBytes() const {
  if (!hasWeights()) return fixed->originalBytes;
  std::int64_t bytes = 0;
  for (const TensorInfo& tensor : opened().tensors()) {
    if (tensor.tiedTo.empty()) bytes += tensor.storedBytes;
  }
  return bytes;
}

ModelPointer withContext(std::shared_ptr<const Model> weights, ModelContext context) {
  return std::make_shared<PreparedModel>(std::move(weights), std::move(context));
}

}  // namespace quantscope
