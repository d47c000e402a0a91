#include "engine/session/open_model.h"

#include <utility>

#include "engine/readers/open_weights.h"
#include "engine/saved/saved_analysis.h"

namespace quantscope {

ModelPointer openModel(const std::filesystem::path& path) {
  FoundModel found = findModel(path);
  return isSavedAnalysis(found.contents) ? openSavedAnalysis(found.contents, path)
                                         : withContext(openWeights(std::move(found)));
}

}  // namespace quantscope
