#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/io/byte_source.h"
#include "engine/model/model.h"

namespace quantscope {

/// The parts of a Keras model's one file.
struct KerasFile {
  struct Member {
    std::string name;
    Extent bytes;
  };

  std::vector<Member> members;  ///< Of a `.keras` archive. None for an HDF5 file.
  Extent hdf5;                  ///< The member with the weights, or the whole file.
};

constexpr const char* kKerasWeightsMember = "model.weights.h5";

/// Throws FileError.
KerasFile openKerasFile(const Catalogue& model);

/// The model's JSON, or nothing for a file of weights alone. Throws FileError.
std::optional<std::string> kerasConfigOf(const KerasFile& file, const std::filesystem::path& path);

}  // namespace quantscope
