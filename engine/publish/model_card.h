#pragma once

#include <string>
#include <vector>

#include "engine/publish/origin.h"
#include "engine/publish/published_file.h"

namespace quantscope {

struct ModelCard {
  std::string name;  ///< The model's, fit for a file's name.
  Origin origin;
  std::vector<std::string> licenceFiles;
  std::vector<PublishedFile> files;  ///< The smallest first.
  std::string plotName;              ///< Empty where there is no plot.
};

/// Markdown with the Hub's front matter.
std::string markdownOf(const ModelCard& card);

/// An SVG of divergence against size, for the files that were scored like most of them. Empty if
/// none was measured.
std::string plotOf(const std::vector<PublishedFile>& files);

/// In CSS. The defaults are those of the published plot.
struct PlotColors {
  std::string background = "#fff";
  std::string text = "#5d6673";
  std::string heading = "#1b1f26";
  std::string grid = "#e1e4e9";
  std::string axis = "#b9bfc9";
  std::string file = "#0072b2";
  std::string plain = "#a84a00";  ///< Of a file without error feedback.
};
std::string recoloredPlot(std::string plot, const PlotColors& colors);

}  // namespace quantscope
