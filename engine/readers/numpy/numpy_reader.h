#pragma once

#include "engine/io/zip_archive.h"
#include "engine/readers/reader.h"

namespace quantscope {

bool probeNpy(std::string_view head);
Contents openNpy(const std::shared_ptr<const InputFile>& file);

bool probeNpz(const ZipArchive& archive);
Contents openNpz(const ZipArchive& archive);

}  // namespace quantscope
