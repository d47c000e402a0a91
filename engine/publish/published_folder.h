#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/platform/file.h"
#include "engine/publish/published_file.h"
#include "engine/task.h"

/// A published folder records what was written there, with checksums. So a later run goes on where
/// one has stopped, and can tell its own files from the user's. Everything here throws FileError.
namespace quantscope {

constexpr const char* kPublishRecordName = "quantscope_publish.json";

/// Of a file's content, or of the names and contents in a folder.
std::string fingerprintOf(const std::filesystem::path& path, Task& task);

/// What the folder's record lists, whether or not it is still there.
std::vector<PublishedFile> recordedFilesIn(const std::filesystem::path& folder);

/// Holds the folder against other publishers. Names are relative to it.
class PublishedFolder {
 public:
  enum class Owner {
    Nobody,
    Quantscope,
    User  ///< Who has made it, or changed it.
  };
  using Writer = std::function<void(const std::filesystem::path&)>;

  /// Makes the folder if need be, and removes it again if nothing comes into it.
  PublishedFolder(std::filesystem::path path, Task& task);
  ~PublishedFolder();
  PublishedFolder(const PublishedFolder&) = delete;
  PublishedFolder& operator=(const PublishedFolder&) = delete;

  Owner ownerOf(const std::string& name);
  void requireNotTheUsers(const std::string& name);

  /// `name`, or one like it where that is the user's or does not `suit`.
  std::string nameLike(const std::string& name,
                       const std::function<bool(const std::filesystem::path&)>& suits = {});

  /// Null unless it is still as it was written.
  const PublishedFile* find(const std::string& name);

  /// All of those, the smallest first.
  std::vector<PublishedFile> files();

  /// These have something written out of sight, record it, and only then give it its name. However
  /// they are interrupted, no name has a part of a file, or a file that the record lacks.
  void add(const std::string& name, const Writer& write);
  void addText(const std::string& name, std::string_view text);
  void addModel(const std::string& name,
                const std::function<PublishedFile(const std::filesystem::path&)>& write);

 private:
  void place(const std::string& name, const Writer& write, const std::function<void()>& record);
  void saveRecord() const;

  std::filesystem::path path_;
  Task& task_;
  bool isNew_ = false;
  Descriptor lock_;
  std::map<std::string, std::string> fingerprints_;
  std::map<std::string, PublishedFile> files_;
  std::map<std::string, FileStatus> verified_;  ///< Spares reading an unchanged file again.
};

}  // namespace quantscope
