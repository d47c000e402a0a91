#pragma once

#include <memory>

#include "engine/model/model.h"
#include "engine/recipe/recipe.h"

/// Turning a model's tensors so that blocks run along each layer's inputs. Tensors keep their
/// indices, and a model that needs no change is returned itself, so that its results stay cached.
namespace quantscope {

/// As most schemes need it, which is how `prepare` leaves it. Packed tensors stay as they are.
std::shared_ptr<const Model> aligned(const std::shared_ptr<const Model>& model);

/// As the recipe's schemes need it: one that keeps its origin's axis gets the source's order, and a
/// packed tensor is turned if it is quantized anew.
std::shared_ptr<const Model> alignedFor(const std::shared_ptr<const Model>& model,
                                        const Recipe& recipe);

/// For one scheme on any of its tensors.
std::shared_ptr<const Model> alignedFor(const std::shared_ptr<const Model>& model,
                                        const Choice& scheme);

/// The model that these functions started from.
std::shared_ptr<const Model> unaligned(const std::shared_ptr<const Model>& model);

}  // namespace quantscope
