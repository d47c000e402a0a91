#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace quantscope::test {

/// A path below tests/data, or below $QUANTSCOPE_TEST_DATA where the tests run away from the
/// source.
std::filesystem::path dataPath(const std::filesystem::path& relative);

std::string readFile(const std::filesystem::path& path);
void writeFile(const std::filesystem::path& path, std::string_view content);

/// The content of every file, by its path within the folder. A single file has an empty path.
std::map<std::string, std::string> filesUnder(const std::filesystem::path& path);

/// An empty folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace quantscope::test
