#pragma once

#include "engine/io/zip_archive.h"
#include "engine/readers/reader.h"

namespace quantscope {

/// What torch.save has written since PyTorch 1.6, and TorchScript archives.
bool probeTorchArchive(const ZipArchive& archive);
Contents openTorchArchive(const ZipArchive& archive);

/// The older form: five pickles, then the storages.
bool probeLegacyTorch(std::string_view head);
Contents openLegacyTorch(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
