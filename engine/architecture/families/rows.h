#pragma once

#include <vector>

#include "engine/architecture/family.h"

namespace quantscope {

std::vector<Family> bertFamilies();
std::vector<Family> clipFamilies();
std::vector<Family> decodersFamilies();
std::vector<Family> deepseekFamilies();
std::vector<Family> detrFamilies();
std::vector<Family> encoderDecodersFamilies();
std::vector<Family> encodersFamilies();
std::vector<Family> expertsFamilies();
std::vector<Family> gpt2Families();
std::vector<Family> multimodalFamilies();
std::vector<Family> recurrentFamilies();
std::vector<Family> t5Families();
std::vector<Family> visionFamilies();
std::vector<Family> vitFamilies();
std::vector<Family> wav2vec2Families();

}  // namespace quantscope
