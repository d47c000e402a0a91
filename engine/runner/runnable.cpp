#include "engine/runner/runnable.h"

#include "engine/analysis/fixed_results.h"
#include "engine/architecture/model_spec.h"

namespace quantscope {

std::string whyNotRunnable(const PreparedModel& model) {
  const Catalogue& opened = model.opened().catalogue();
  if (!model.hasWeights()) return "is a saved analysis, which holds no weights to run";
  if (opened.format == "gguf") {
    return "is a GGUF, which runs only beside the folder that it was made from; give that folder "
           "as the model, and this file as the other";
  }
  if (model.fixed && model.fixed->remainder.weightTensors > 0) {
    return "cannot be run: it has weights that cannot be decoded or matched with the original's, "
           "which `compare` lists";
  }
  if (specOf(opened).config() == nullptr) {
    return "has no config.json, so its network is not known and cannot be run";
  }
  return {};
}

std::filesystem::path folderToRun(const PreparedModel& model) {
  const Catalogue& opened = model.opened().catalogue();
  if (const std::string reason = whyNotRunnable(model); !reason.empty()) {
    const bool ofOther =
        model.hasWeights() && model.fixed && model.fixed->remainder.weightTensors > 0;
    throw FileError(ofOther ? model.fixed->other : opened.subject(), reason);
  }
  return absolute(specOf(opened).config()->path).parent_path();
}

}  // namespace quantscope
