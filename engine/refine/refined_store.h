#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "engine/analysis/content_key.h"
#include "engine/refine/tensor_refiner.h"

namespace quantscope {

/// What error feedback has made of one tensor.
struct RefinedTensor {
  FeedbackOutcome outcome = FeedbackOutcome::Refined;
  Losses losses;
  Planes planes;  ///< None where it is rounded plainly throughout.
};

/// Keeps refined tensors in the user's cache folder, a file for each, since making them again needs
/// the runner and repeats exactly only on the same device. Members throw FileError.
class RefinedStore {
 public:
  /// Of what earlier refinements have left. The files that were used longest ago go first.
  static constexpr std::int64_t kMostBytes = std::int64_t{20} << 30;

  RefinedStore();

  const std::filesystem::path& folder() const { return folder_; }

  /// Nothing if there is no such file, or it is damaged.
  std::optional<RefinedTensor> load(const ContentKey& key, const Layout& layout) const;
  void save(const ContentKey& key, const RefinedTensor& tensor) const;
  std::shared_ptr<const PackedSource> sourceOf(const ContentKey& key) const;

  /// Deletes what lies beyond kMostBytes, but nothing that has been used since the store was made.
  void trim() const;

 private:
  std::filesystem::path pathOf(const ContentKey& key) const;

  std::filesystem::path folder_;
  std::filesystem::file_time_type opened_ = std::filesystem::file_time_type::clock::now();
};

}  // namespace quantscope
