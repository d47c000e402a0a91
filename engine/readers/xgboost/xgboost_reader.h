#pragma once

#include "engine/readers/reader.h"

namespace quantscope {

/// A model as JSON or as UBJSON.
bool probeXgboost(std::string_view head);

/// Has to parse the whole file, but keeps only one number of each node.
Contents openXgboost(const std::shared_ptr<const InputFile>& file);

/// For each value of the file that is not text, in order: whether it is the next element of
/// `leaf_values`, or of a linear model's `weights`.
std::vector<bool> xgboostWeightPlaces(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
