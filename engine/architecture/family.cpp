#include "engine/architecture/family.h"

#include <map>

#include "engine/architecture/families/rows.h"
#include "engine/text.h"

namespace quantscope {

const Family& familyOf(std::string_view modelType) {
  static const std::map<std::string_view, Family> families = [] {
    std::map<std::string_view, Family> all{{"", {}}};
    for (const auto rows : {bertFamilies, clipFamilies, decodersFamilies, deepseekFamilies,
                            detrFamilies, encoderDecodersFamilies, encodersFamilies,
                            expertsFamilies, gpt2Families, multimodalFamilies, recurrentFamilies,
                            t5Families, visionFamilies, vitFamilies, wav2vec2Families}) {
      for (const Family& family : rows()) {
        for (const std::string_view type : partsOf(family.modelTypes, " ")) all[type] = family;
      }
    }
    return all;
  }();
  return families.at(families.contains(modelType) ? modelType : "");
}

}  // namespace quantscope
