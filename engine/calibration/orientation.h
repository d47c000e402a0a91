#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "engine/calibration/calibration.h"

namespace quantscope {

/// Tells which axis of a tensor meets the inputs. No file says so, and a square shape cannot, so it
/// goes by the names and by the shapes of the model's other tensors.
class Orientation {
 public:
  explicit Orientation(std::span<const TensorInfo* const> tensors);

  /// A Calibration with only its extents, or nothing unless the tensor is one or more matrices.
  std::optional<Calibration> extentsOf(const TensorInfo& tensor) const;

 private:
  bool hasInputsFirst(const TensorInfo& tensor) const;
  bool expertsHaveInputsFirst(std::string_view module) const;

  std::map<std::string_view, const TensorInfo*> byModule_;
  bool hasConv1d_ = false;
};

}  // namespace quantscope
