#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "engine/publish/published_folder.h"
#include "engine/session/publish_setup.h"

namespace quantscope {

/// Tells by digests of the inputs which files of a ladder a folder has already, and which it has
/// from other inputs. It follows the setup, whose model changes as it gets a calibration.
class PublishLedger {
 public:
  PublishLedger(const PublishSetup& setup, PublishedFolder& folder, Task& task)
      : setup_(setup), folder_(folder), task_(task) {}

  /// The three digests of a PublishedFile.
  std::string model();
  std::string setting(std::size_t rung);
  std::string scoring();

  /// Of the input that the request calibrates on.
  std::string calibrationInput();

  /// A file that lacks only its figures counts too, since they decide how it is rounded.
  std::vector<std::size_t> pendingRungs();

  /// Throws PublishedOtherwise.
  void requireNothingToReplace();

 private:
  const std::string& fingerprint(const std::filesystem::path& path);
  std::string digestOfFiles(const Catalogue& catalogue);

  const PublishSetup& setup_;
  PublishedFolder& folder_;
  Task& task_;
  std::map<std::filesystem::path, std::string> fingerprints_;
};

}  // namespace quantscope
