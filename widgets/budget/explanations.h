#pragma once

namespace quantscope::explain {

inline constexpr auto kLoss =
    "Each tensor's relative squared error, weighted by how much such a layer moves a language "
    "model's predictions, and summed. It ranks settings, and is only a proxy for quality.";
inline constexpr auto kGap =
    "The bound is the loss if a tensor could be split between two schemes. No mixture within the "
    "budget has less.";

}  // namespace quantscope::explain
