#pragma once

#include <QString>

#include "engine/targets/target.h"

namespace quantscope {

/// Ends the name of a choice that the open model rules out.
inline constexpr auto kNotForThisModel = " · not for this model";

/// Why a target cannot hold a model, and the way round, in whole sentences. Empty if it can.
QString modelRefusalText(const Target& target, const Catalogue& model);

}  // namespace quantscope
