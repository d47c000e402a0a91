#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/input_file.h"

namespace quantscope {

/// The members of a zip or zip64 file. One thread uses an archive; the extents that it gives
/// outlive it and serve any thread. Everything throws FileError.
class ZipArchive {
 public:
  /// Reads the directory.
  explicit ZipArchive(std::shared_ptr<const InputFile> file);
  ~ZipArchive();

  const std::filesystem::path& path() const { return file_->path(); }

  /// In the order of the directory, without folders.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(std::string_view name) const;

  /// A stored member is a part of the file; a deflated one is decompressed as it is read.
  Extent member(std::string_view name) const;

  /// All of a member that serves as a header, within the limit on those.
  std::string text(std::string_view name) const;

 private:
  class Directory;

  std::shared_ptr<const InputFile> file_;
  std::unique_ptr<Directory> directory_;
  std::vector<std::string> names_;
};

}  // namespace quantscope
