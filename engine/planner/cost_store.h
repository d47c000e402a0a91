#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/planner/sensitivity.h"
#include "engine/refine/expected_gain.h"

namespace quantscope {

/// Keeps what each scheme has cost on each tensor in the user's cache folder, in one file for a
/// model with its target and calibration. Weights are known by their files' status, so none is
/// read for the key. A cache that cannot be read or written is no fault, but only empty.
class CostStore {
 public:
  /// Of the whole folder. The files that were used longest ago go first.
  static constexpr std::int64_t kMostBytes = std::int64_t{256} << 20;

  /// A smaller model is measured too soon to be worth a file.
  static constexpr std::int64_t kFewestWeights = std::int64_t{1} << 18;

  struct Entry {
    Assignment outcome;
    double loss = 0;
    double noise = 0;
  };

  /// Costs that were found by another `method` are kept apart.
  CostStore(ModelPointer model, std::span<const Sensitivity> sensitivities,
            const FeedbackShares& shares, std::string_view method);

  /// Null if that has not been measured.
  const Entry* find(std::size_t tensor, const OptionalScheme& asked) const;
  void add(std::size_t tensor, const OptionalScheme& asked, Entry entry);
  void save() const;

 private:
  void load();

  ModelPointer model_;
  std::filesystem::path path_;  ///< Empty for a model that is not kept.
  std::map<std::pair<std::size_t, std::string>, Entry> entries_;
  bool hasNews_ = false;
};

}  // namespace quantscope
