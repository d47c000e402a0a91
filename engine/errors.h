#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace quantscope {

/// Bad input or failed I/O. The message is for the user: the file, then the cause and any remedy.
class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& file, const std::string& cause)
      : std::runtime_error(file.string() + ": " + cause) {}
};

/// Unwinds work that is no longer wanted.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("cancelled") {}
};

}  // namespace quantscope
