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

}  // namespace quantscope
