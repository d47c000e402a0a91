#include "engine/runner/installation.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/platform/child_process.h"
#include "engine/platform/environment.h"
#include "engine/platform/output_file.h"
#include "engine/platform/partial_output.h"
#include "engine/runner/embedded.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// Written last, so that it marks a whole environment.
constexpr const char* kInstalledList = "installed.txt";

fs::path runnerFolder() {
  const fs::path data = environment("XDG_DATA_HOME");
  return (data.is_absolute() ? data : fs::path(withHomeExpanded("~/.local/share"))) /
         "quantscope/runner";
}

void runToEnd(const std::string& step, std::vector<std::string> command, const fs::path& folder,
              Task& task) {
  // The downloads could overfill a /tmp that is memory.
  ChildProcess child(std::move(command), {"TMPDIR=" + folder.string()});
  while (child.readLine(task)) {
  }
  if (const std::string failure = child.failure(); !failure.empty()) {
    throw FileError(folder, fmt::format("the runner is not installed: {} {}", step, failure));
  }
}

void install(const fs::path& folder, Task& task) {
  // While it installs, pip keeps the packed downloads too.
  constexpr std::int64_t kPeakBytes = kRunnerBytes * 3 / 2;
  const auto freeBytes = [&] { return static_cast<std::int64_t>(fs::space(folder).available); };
  const std::int64_t before = freeBytes();
  if (before < kPeakBytes) {
    throw FileError(folder,
                    fmt::format("the runner needs {} while it is installed, and {} are free",
                                formatBytes(kPeakBytes), formatBytes(before)));
  }
  // pip tells no total, so progress is the room that the disk has lost.
  task.expect(kPeakBytes);
  std::int64_t done = 0;
  Task watching({}, [&](Progress) {
    const std::int64_t taken = std::clamp(before - freeBytes(), done, kPeakBytes);
    task.advance(taken - std::exchange(done, taken));
  });

  runToEnd("python3 -m venv", {"python3", "-I", "-m", "venv", folder}, folder, watching);
  std::vector<std::string> pip{
      folder / "bin/python",        "-I", "-m", "pip", "install", "--no-input", "--no-cache-dir",
      "--disable-pip-version-check"};
  const std::string_view list = embedded::requirements();
  for (std::size_t at = 0; at < list.size(); at += pip.back().size() + 1) {
    pip.emplace_back(list.substr(at, list.find('\n', at) - at));
  }
  runToEnd("pip", std::move(pip), folder, watching);

  OutputFile marker(folder / kInstalledList, true, {});
  marker.reserve(std::ssize(list));
  marker.write(0, std::as_bytes(std::span(list)));
  marker.commit();
}

}  // namespace

Installation findInstallation() {
  using enum Installation::State;
  if (const std::string named = environment("QUANTSCOPE_PYTHON"); !named.empty()) {
    return {Named, named};
  }
  const fs::path folder = runnerFolder();
  const fs::path python = folder / "bin/python";
  if (!statusOf(folder)) return {Missing, python};
  const std::string_view list = embedded::requirements();
  const bool whole = statusOf(python) && statusOf(folder / kInstalledList) &&
                     InputFile(folder / kInstalledList).peek(0, std::ssize(list) + 1) == list;
  return {whole ? Installed : Outdated, python};
}

fs::path requireInstallation() {
  const Installation found = findInstallation();
  if (found.isUsable()) return found.python;
  throw FileError(
      runnerFolder(),
      fmt::format("running a model needs PyTorch and transformers, which are {}; "
                  "`quantscope-cli runner install` downloads them and takes {}, or "
                  "QUANTSCOPE_PYTHON can name a Python that has them",
                  found.state == Installation::State::Missing ? "not installed here"
                                                              : "incomplete or outdated here",
                  formatBytes(kRunnerBytes)));
}

void installRunner(Task& task) {
  if (findInstallation().isUsable()) return;
  const fs::path folder = runnerFolder();
  std::error_code error;
  fs::create_directories(folder.parent_path(), error);
  if (error) throw FileError(folder.parent_path(), "cannot be made: " + error.message());
  const Descriptor parent = openForReading(folder.parent_path());
  if (!tryLock(parent)) throw FileError(folder, "is being installed by another Quantscope");
  if (findInstallation().isUsable()) return;

  fs::remove_all(folder, error);
  if (!fs::create_directory(folder, error)) {
    throw FileError(folder, "cannot be made: " + error.message());
  }
  try {
    install(folder, task);
  } catch (...) {
    const auto held = holdPartials();
    fs::remove_all(folder, error);
    throw;
  }
}

}  // namespace quantscope
