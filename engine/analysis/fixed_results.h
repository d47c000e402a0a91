#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/quantizer.h"

namespace quantscope {

struct Sweep;

/// A tensor of either file that a comparison has to leave out.
struct Unmatched {
  std::string name;
  bool inOriginal = true;  ///< Or else in the other file.
  std::vector<std::int64_t> shape;
  std::string reason;
};

/// What the unmatched tensors of the other file add to its totals.
struct Remainder {
  std::int64_t bytes = 0;
  std::int64_t weights = 0;
  std::size_t weightTensors = 0;  ///< Those that would have counted in its error.
};

/// Answers for the Quantizer where no recipe has a say: in a comparison of two files, and in a
/// saved analysis. The latter has no weights, and throws a FileError that says so when any are
/// read.
class FixedResults {
 public:
  virtual ~FixedResults() = default;

  /// One result for each tensor, as Quantizer::analyze gives them.
  virtual std::vector<ResultPointer> analyze(Task& task, const Quantizer::ResultSink& sink,
                                             const Quantizer::FocusSource& focus) const = 0;

  /// As Quantizer::reconstruct.
  virtual void reconstruct(std::size_t tensor, Range weights, Task& task,
                           const Quantizer::ValueSink& sink) const = 0;

  bool hasWeights = true;
  std::string description;  ///< One sentence that says what this is, to show instead of settings.
  std::vector<Assignment> assignments;  ///< As far as the headers tell.

  std::filesystem::path other;  ///< The file that the original is compared with, if any.
  std::vector<Unmatched> unmatched;
  Remainder remainder;

  // What a saved analysis was made with.
  std::int64_t originalBytes = 0;
  std::optional<Recipe> recipe;
  std::optional<DeviceInfo> device;
  std::shared_ptr<const Sweep> sweep;  ///< Null if none was saved.
};

}  // namespace quantscope
