#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/io/byte_reader.h"

/// The little of HDF5's structure that our containers use: object headers of version 2, in a file
/// with addresses of 8 bytes. See the HDF5 File Format Specification, level 2.
namespace quantscope::hdf5 {

struct Link {
  std::string name;
  std::int64_t address = 0;
};

struct Group {
  std::vector<Link> links;
  bool isDense = false;  ///< Then its links are not here, but in a heap.
};

struct ContiguousDataset {
  std::string type;  ///< Its datatype message, as it is stored.
  std::vector<std::int64_t> shape;
  std::int64_t address = -1;  ///< Negative if it has no bytes.
  std::int64_t bytes = 0;
};

/// It has neither part if it is damaged or holds anything else, such as an attribute.
struct Object {
  std::optional<Group> group;
  std::optional<ContiguousDataset> dataset;
};

/// Nothing unless the file starts with a superblock of the kind that we write.
std::optional<std::int64_t> rootAddress(ByteReader& file);

Object readObject(ByteReader& file, std::int64_t address);

}  // namespace quantscope::hdf5
