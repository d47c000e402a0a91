#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/calibration/name_matcher.h"

namespace quantscope {

/// Collects how well a calibration file fits a model, to tell the user.
class Coverage {
 public:
  Coverage(std::filesystem::path file, std::vector<std::string> entries);

  void addMatch(std::span<const Source> sources);
  void addMissing(const TensorInfo& tensor);

  /// `problem` is as "512 values for 576 inputs".
  void addMisfit(const TensorInfo& tensor, std::span<const Source> sources,
                 const std::string& problem);

  /// Throws FileError if no tensor got anything from the file.
  void report(std::vector<std::string>& notices) const;

 private:
  void markUsed(std::span<const Source> sources);

  std::filesystem::path file_;
  std::vector<std::string> entries_;
  std::vector<bool> used_;
  bool anyMatch_ = false;
  std::vector<std::string> missing_;
  std::vector<std::pair<std::string, std::string>> misfits_;
};

}  // namespace quantscope
