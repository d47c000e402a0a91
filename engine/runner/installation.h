#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/task.h"

/// The Python environment in which the runner runs.
namespace quantscope {

/// What PyTorch, with its CUDA libraries, and transformers take on disk.
constexpr std::int64_t kRunnerBytes = std::int64_t{6} << 30;

struct Installation {
  enum class State {
    Missing,
    Outdated,  ///< Or left unfinished.
    Installed,
    Named  ///< By QUANTSCOPE_PYTHON, and so the user's own.
  };

  State state = State::Missing;
  std::filesystem::path python;

  bool isUsable() const { return state == State::Installed || state == State::Named; }
};

/// Looks at files only.
Installation findInstallation();

/// The interpreter. Throws a FileError that says how to get one.
std::filesystem::path requireInstallation();

/// Downloads the pinned packages into the user's data folder with pip, unless they are there or
/// QUANTSCOPE_PYTHON is set. Throws FileError or Cancelled, and then leaves nothing.
void installRunner(Task& task);

}  // namespace quantscope
