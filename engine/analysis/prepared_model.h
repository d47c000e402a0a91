#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/calibration/calibration.h"
#include "engine/model/model.h"

namespace quantscope {

class AssignmentPolicy;
class FixedResults;
class PreparedModel;

using ModelPointer = std::shared_ptr<const PreparedModel>;

/// What a model is made ready for. See engine/targets/prepare.h.
struct Preparation {
  std::string target;  ///< A name from the target table, or empty for none.
  std::filesystem::path imatrix;
  std::filesystem::path activations;
  std::filesystem::path calibration;  ///< As a CalibrateRequest writes it.

  /// Those of them that are named.
  std::vector<std::filesystem::path> files() const;

  bool hasCalibration() const { return !files().empty(); }
  bool operator==(const Preparation&) const = default;
};

/// What stands beside a model's tensors.
struct ModelContext {
  ModelPointer source;     ///< The model as it was opened. Null if this is that model.
  ModelPointer unaligned;  ///< Before tensors were turned, if any were. See alignment.h.
  Preparation preparation;
  std::shared_ptr<const AssignmentPolicy> policy;  ///< Null where the target takes it as it is.
  Calibrations calibrations;
  std::shared_ptr<const FixedResults> fixed;  ///< Of a comparison or a saved analysis.
  std::vector<std::string> notices;           ///< What the user should know before any work starts.
};

/// A Model seen together with a context. It shares that model's tensors and id, so the weights stay
/// on the device when only the context changes.
class PreparedModel final : public Model, public ModelContext {
 public:
  /// The notices of `weights` come before those of `context`.
  PreparedModel(std::shared_ptr<const Model> weights, ModelContext context);

  const std::shared_ptr<const Model>& weights() const { return weights_; }
  const PreparedModel& opened() const { return source ? *source : *this; }

  /// Null if the tensor has none.
  const Calibration* calibrationOf(std::size_t tensor) const {
    return calibrations.empty() ? nullptr : calibrations[tensor].get();
  }

  /// Zero without calibration, and otherwise shared with no other PreparedModel.
  std::uint64_t calibrationId() const { return calibrationId_; }

  /// False for a saved analysis.
  bool hasWeights() const;

  /// The size of the tensors as they were opened, with tied ones counted once.
  std::int64_t originalBytes() const;

  void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const override {
    weights_->read(tensor, offset, out);
  }
  void readPlane(std::size_t tensor, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    weights_->readPlane(tensor, plane, offset, out);
  }

 private:
  std::shared_ptr<const Model> weights_;
  std::uint64_t calibrationId_;
};

ModelPointer withContext(std::shared_ptr<const Model> weights, ModelContext context = {});

}  // namespace quantscope
