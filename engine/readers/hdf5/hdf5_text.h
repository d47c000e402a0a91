#pragma once

#include <optional>
#include <string>

#include "engine/io/hdf5_session.h"

namespace quantscope {

/// The attribute's text, or nothing unless there is such an attribute and it is one string.
std::optional<std::string> textAttribute(const Hdf5Session& session, hid_t object,
                                         const char* name);

/// The strings of a dataset whose strings vary in length, each followed by a NUL. Gives nothing
/// beyond the limits.
std::optional<std::string> variableStrings(const Hdf5Session& session, hid_t dataset);

}  // namespace quantscope
