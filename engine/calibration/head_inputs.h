#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/calibration/calibration.h"

// llama-imatrix records nothing for a language model's head, the matrix whose error matters most.
// Its inputs are those of the final norm times that norm's gains, so they can be estimated.

namespace quantscope {

/// The head, or the embedding that serves as one. See ModelSpec::headAmong.
std::optional<std::size_t> headOf(const Model& model, const Calibrations& calibrations);

/// Gives a head without calibration the importance of the last feed-forward layer, which sees
/// nearly the same residual stream through another norm, and says so. It does nothing where the
/// tensors do not tell. Throws FileError.
void estimateHeadInputs(const Model& model, Calibrations& calibrations,
                        std::vector<std::string>& notices);

/// A saved analysis knows such a head only by this notice, so its words are part of that format.
std::string estimateNotice(const std::string& head);

/// The sum of the inputs' mean squares, from the final norm alone. Nothing if there is no such
/// norm. Throws FileError.
std::optional<double> guessHeadInputSquares(const Model& model);

}  // namespace quantscope
