#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "engine/io/hdf5_session.h"

namespace quantscope {

/// An HDF5 file in memory that holds only the pages that the library wrote. A file of any size can
/// be laid out in it, and so measured, without a disk and without its data.
struct Hdf5Image {
  static constexpr std::int64_t kPageBytes = 4096;

  std::int64_t size = 0;
  std::map<std::int64_t, std::string> pages;  ///< By offset. The last may reach beyond `size`.

  /// Makes a file that is created with this access list go here.
  void receive(const Hdf5Session& session, hid_t fileAccess);
};

}  // namespace quantscope
