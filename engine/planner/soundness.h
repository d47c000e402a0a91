#pragma once

#include <cstdint>
#include <optional>

#include "engine/planner/planner.h"
#include "engine/quality/quality.h"

namespace quantscope {

/// A plan that was run, by which the loss of others becomes the divergence to expect. The default
/// takes each loss as it is.
struct Anchor {
  double loss = 0;
  double divergence = 0;
  Figure figure = Figure::Kl;

  /// Measured over predicted, which holds for plans of about that size.
  double ratio() const { return loss > 0 && divergence > 0 ? divergence / loss : 1; }
};

/// The fewest bytes of an export that should give a sound model, if `besides` is added to its
/// divergence. Nothing if no plan should.
std::optional<std::int64_t> leastSoundBytes(const Planner& planner, const Anchor& anchor,
                                            double besides = 0);

}  // namespace quantscope
