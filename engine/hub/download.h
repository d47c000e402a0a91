#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "engine/hub/listing.h"
#include "engine/readers/hub_cache.h"
#include "engine/task.h"

namespace quantscope::hub {

/// What the user agrees to.
struct Download {
  HubName name;
  Listing listing;
  Files files;                    ///< Those of the listing that the model needs.
  std::int64_t missingBytes = 0;  ///< Less than their sizes where the cache has a part.

  /// As "5 files, 260 MiB, of which 12.0 MiB remain to be fetched".
  std::string summary() const;
};

/// The name that `path` is, if that does not open from the cache. It makes no request.
std::optional<HubName> absentName(const std::filesystem::path& path);

/// Asks the Hub what the model needs, and stores nothing. Throws Cancelled or FileError, also if
/// the disk has no room for it.
Download lookUp(const HubName& name, Task& task);

/// The model opens by its name once all of it has come. After a stop or a failure the next
/// download goes on from there. Throws Cancelled or FileError.
void download(const Download& agreed, Task& task);

}  // namespace quantscope::hub
