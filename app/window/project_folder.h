#pragma once

#include <filesystem>

#include "engine/platform/file.h"

/// Where the window keeps the projects that the user has not named: one for each model, and those
/// that had to go beside another.
namespace quantscope::project_folder {

/// Of a model, whose `location` is as locationOf gives it.
std::filesystem::path fileOf(const std::filesystem::path& location);

/// A free name for another version of `file`.
std::filesystem::path spareFor(const std::filesystem::path& file);

/// Gives `file` such a name, and returns that. Empty if it cannot.
std::filesystem::path setAside(const std::filesystem::path& file);

bool holds(const std::filesystem::path& file);

/// A mark on a project that ends with its owner, or shows that this has crashed.
class Claim {
 public:
  enum class Purpose {
    Writing,
    Trial  ///< It is being opened, and the window may not survive that.
  };

  Claim(const std::filesystem::path& file, Purpose purpose);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  /// By another window. Where no mark can be made or locked, nobody has it.
  bool isTaken() const { return isTaken_; }
  bool wasAbandoned() const { return wasThere_ && !isTaken_; }

 private:
  std::filesystem::path mark_;
  Descriptor lock_;
  bool wasThere_ = false;
  bool isTaken_ = false;
};

}  // namespace quantscope::project_folder
