#pragma once

#include <filesystem>
#include <string_view>

#include "engine/model/contents.h"

namespace quantscope {

/// Turns the plain `arrays` of one of our exports into the tensors that its manifest describes.
/// Throws FileError unless the two agree in everything.
Contents readContainer(std::string_view manifestText, Contents arrays,
                       const std::filesystem::path& file);

}  // namespace quantscope
