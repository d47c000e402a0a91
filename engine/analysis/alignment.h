#pragma once

#include <memory>

#include "engine/analysis/prepared_model.h"
#include "engine/recipe/recipe.h"

/// Turning a model's tensors so that blocks run along each layer's inputs. Tensors keep their
/// indices, and a model that needs no change is returned itself, so that its results stay cached.
namespace quantscope {

/// As the recipe's schemes need it: Uni-Quant's get the source's order, and a packed tensor is
/// turned only if it is quantized anew.
ModelPointer alignedFor(const ModelPointer& model, const Recipe& recipe);

/// For one scheme on any of its tensors.
ModelPointer alignedFor(const ModelPointer& model, const OptionalScheme& scheme);

/// `base` with the tensors of `turned`, which are its own after one of these functions.
ModelPointer alignedAs(std::shared_ptr<const Model> turned, const ModelPointer& base);

/// The model that these functions started from.
ModelPointer unaligned(const ModelPointer& model);

}  // namespace quantscope
