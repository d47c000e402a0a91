#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "engine/quality/quality.h"

namespace quantscope {

/// All that a model card says of one file or folder. No text in it has a path of this machine.
struct PublishedFile {
  std::string name;
  std::string label;
  std::string format;
  std::vector<std::string> runtimes;
  std::string loading;  ///< What describeRuntimes says.
  std::int64_t bytes = 0;
  double bitsPerWeight = 0;

  std::string calibration;  ///< As "4,096 tokens that the model wrote itself". Empty for none.
  std::int64_t refinedTensors = 0;

  std::optional<Quality> quality;
  std::optional<double> plainDivergence;  ///< Of a refined file, had it been rounded plainly.
  std::string scoredOn;                   ///< As "2,040 tokens of book.txt".
  std::string whyNotMeasured;

  std::string command;             ///< Which writes the same bytes again.
  std::vector<std::string> needs;  ///< The files that it reads and the publication lacks.

  // Digests, which tell a later run what it can keep.
  std::string model;
  std::string setting;
  std::string scoring;
};

nlohmann::json jsonOf(const PublishedFile& file);

/// Throws nlohmann::json::exception.
PublishedFile publishedFileOf(const nlohmann::json& json);

}  // namespace quantscope
