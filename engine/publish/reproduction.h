#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "engine/quality/evaluation.h"

namespace quantscope {

/// All that a publication says of a path.
std::string lastPartOf(const std::filesystem::path& path);

/// An `export` command for someone else's machine, to be run in the published folder.
class Reproduction {
 public:
  explicit Reproduction(const Catalogue& opened);

  void add(std::string_view option, std::string_view value);

  /// For a file of the user's, which the folder does not include. An empty path adds nothing.
  void addInput(std::string_view option, const std::filesystem::path& path);

  /// What decided that error feedback stays.
  void addCheck(const ScoredInput& input);

  const std::string& line() const { return line_; }
  const std::vector<std::string>& needs() const { return needs_; }

 private:
  std::string line_ = "quantscope-cli export";
  std::vector<std::string> needs_;
};

}  // namespace quantscope
