#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/model/contents.h"
#include "engine/readers/hdf5/hdf5_file.h"

namespace quantscope {

/// The datasets of a container, as readDataset gives them. The library takes 50 µs to open each, so
/// this reads their headers itself. It gives nothing for a file that is not laid out as we write
/// it, which leaves other files and all damage to the library. Throws FileError.
std::optional<std::vector<StoredTensor>> walkContainer(Hdf5Session& session,
                                                       const std::shared_ptr<Hdf5File>& file);

}  // namespace quantscope
