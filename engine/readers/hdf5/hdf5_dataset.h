#pragma once

#include <memory>
#include <string>

#include "engine/model/contents.h"
#include "engine/readers/hdf5/hdf5_file.h"

namespace quantscope {

/// The dataset at `path` as a tensor. The library only finds where a contiguous one lies; it is
/// then read as from any other file, by many threads at once. Throws FileError.
StoredTensor readDataset(Hdf5Session& session, hid_t dataset, const std::string& path,
                         const std::shared_ptr<Hdf5File>& file);

}  // namespace quantscope
