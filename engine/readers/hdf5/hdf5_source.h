#pragma once

#include <exception>

#include "engine/io/byte_source.h"
#include "engine/io/hdf5_session.h"

namespace quantscope {

/// Lets HDF5 read any extent, such as a member of a zip archive, and no other file.
struct Hdf5Source {
  Extent bytes;
  std::exception_ptr failure;  ///< Why a read failed, which the library cannot pass on.

  /// Makes a file that is opened with this access list come from here.
  void supply(const Hdf5Session& session, hid_t fileAccess);
};

}  // namespace quantscope
