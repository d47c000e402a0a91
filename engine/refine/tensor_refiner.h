#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "kernels/feedback_solver.h"

namespace quantscope {

enum class Effort { Normal, High };

/// H = Σ ω·xᵀx over the inputs x of one matrix, where ω is how much a token's outputs matter.
struct Hessian {
  const float* values = nullptr;
  bool onDevice = false;
  std::int64_t size = 0;
  double tokens = 0;  ///< (Σω)² / Σω²: so many of equal weight would tell as much.
};

/// How far error feedback has got with a tensor. A later one is a greater fault.
enum class FeedbackOutcome : std::uint8_t {
  Refined,
  FewTokens,  ///< These two are refined too, with more damping.
  FailedFactor,
  NoGain,  ///< These are rounded plainly, in whole or in part.
  NoFactor,
  NoInputs
};

/// A tensor's packed bytes in host memory.
using Planes = std::vector<std::vector<std::byte>>;

/// Applies error feedback to the tensors of one model, on the quantizer's device.
class TensorRefiner {
 public:
  TensorRefiner(ModelPointer model, Quantizer& quantizer, Effort effort);
  ~TensorRefiner();
  TensorRefiner(const TensorRefiner&) = delete;

  /// What feedback starts from: `rounded` with searched scales, which decode in the same way.
  ResultPointer startOf(const ResultPointer& rounded, Task& task);
  Planes planesOf(const TensorResult& start, Task& task);

  /// Lets planesOf use their memory again, as fresh pages take longer than the sweep on a GPU.
  void recycle(Planes planes);

  /// For the sweeps that follow, unless it gives NoFactor.
  FeedbackOutcome factor(const Hessian& hessian);

  /// Replaces the codes of one expert, or of the whole matrix, wherever that lowers the loss.
  Losses sweep(const TensorResult& start, std::int64_t expert, Planes& planes, Task& task);

  /// `start` with the errors of what `planes` decode to. It predicts `share` of the divergence of
  /// `start`, since feedback makes errors that cancel, which a diagonal cannot see.
  TensorResult measure(const TensorResult& start, const Planes& planes, double share, Task& task);

 private:
  std::vector<Range> piecesOf(const TensorResult& start, std::int64_t expert);

  ModelPointer model_;
  Quantizer& quantizer_;
  Effort effort_;
  Hessian hessian_;  ///< The latest, and how far it was damped.
  Damping damping_;
  std::shared_ptr<const void> room_;  ///< What resident weights leave to the solver.
  std::int64_t roomBytes_ = 0;
  Planes spare_;
};

}  // namespace quantscope
