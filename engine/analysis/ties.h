#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

/// Our own containers store tied tensors once. Every other target has its own way with ties.
namespace quantscope {

/// The tensor whose bytes serve `tensor` too when both get `scheme`.
std::optional<std::size_t> holderUnder(const PreparedModel& model, std::size_t tensor,
                                       const OptionalScheme& scheme);

/// The same under these results, which are by tensor and may be null or fewer.
std::optional<std::size_t> holderAmong(const PreparedModel& model, std::size_t tensor,
                                       std::span<const ResultPointer> results);

}  // namespace quantscope
