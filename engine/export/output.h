#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/io/output_file.h"

namespace quantscope {

/// The file or folder of an export, which appears whole or not at all. Members throw FileError.
class Output {
 public:
  /// Refuses at once what OutputFile does.
  Output(std::filesystem::path path, bool /*isFolder*/, bool replace,
         std::vector<std::filesystem::path> inputs)
      : file_(std::move(path), replace, std::move(inputs)) {}

  /// Starts a file of the folder, which stays valid until the commit. With no name, the one file.
  OutputFile& file(const std::string& /*name*/ = {}) { return file_; }

  void commit() { file_.commit(); }

 private:
  OutputFile file_;
};

}  // namespace quantscope
