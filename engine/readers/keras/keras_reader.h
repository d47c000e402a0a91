#pragma once

#include "engine/io/zip_archive.h"
#include "engine/model/contents.h"

namespace quantscope {

/// A `.keras` archive.
bool probeKeras(const ZipArchive& archive);
Contents openKeras(const ZipArchive& archive);

}  // namespace quantscope
