#pragma once

#include <optional>
#include <vector>

#include "engine/analysis/fixed_results.h"
#include "engine/saved/columns.h"
#include "engine/sweep/sweep.h"

namespace quantscope::saved {

/// Raise it with any change that an older reader would misread. See docs/file-formats.md.
constexpr std::int64_t kVersion = 1;
constexpr const char* kHeaderPath = "quantscope_analysis";
constexpr const char* kChecksumPath = "checksum";

/// All of a saved analysis that grows with the model.
struct Records {
  std::map<std::string, std::string> metadata;
  std::vector<TensorInfo> tensors;
  std::vector<TensorResult> results;
  std::vector<Unmatched> unmatched;
  Sweep sweep;  ///< Of no entries if none is saved.
};

/// Writes the records, or reads and checks them. Throws FileError.
void transfer(Archive& archive, Records& records);

}  // namespace quantscope::saved
