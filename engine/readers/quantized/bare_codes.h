#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/model/model.h"

/// Codes that are listed as stored, since they could not be decoded, and scales that are left over.
namespace quantscope {

void markAsBareCodes(TensorInfo& tensor, BareCodes kind, std::string_view cause);

/// Throws FileError if packed codes hide how many weights the model has.
void requireCountable(const Catalogue& model);

/// Throws FileError if any tensor is bare codes.
void requireDecoded(const Catalogue& model);

/// The names that tensors may have which would mean nothing, or be applied again, beside the
/// decoded values of `weight`.
std::vector<std::string> spentScalesOf(const TensorInfo& weight);

}  // namespace quantscope
