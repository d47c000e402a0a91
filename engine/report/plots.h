#pragma once

#include <string>

#include "engine/report/outcome.h"

namespace quantscope {
struct Sweep;
}

/// The report's plots. Each is a whole `figure` element, or empty if there is nothing to draw.
namespace quantscope::html {

std::string sqnrFigure(const Outcome& outcome);
std::string mapFigure(const Outcome& outcome);
std::string sweepFigure(const Outcome& outcome, const Sweep& sweep);
std::string divergenceSweepFigure(const Outcome& outcome, const Sweep& sweep);

/// Weights, errors, scales and the use of codes.
std::string histogramFigures(const Outcome& outcome);

/// `title` and `note` are plain text, and `body` is markup.
std::string figure(std::string_view title, std::string_view note, std::string_view body,
                   bool wide = true);

}  // namespace quantscope::html
