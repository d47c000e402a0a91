#pragma once

#include "engine/io/zip_archive.h"
#include "engine/model/contents.h"

namespace quantscope {

/// A Uni-Quant archive of a Keras model. Its tensors are named LAYER/PART.
bool probeUniq(const ZipArchive& archive);
Contents openUniq(const ZipArchive& archive);

}  // namespace quantscope
