#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/model/contents.h"

/// Blocks run along a row, and runtimes want them along a layer's inputs. So a tensor that is
/// stored in another order is turned into PyTorch's. Turning reads nothing until values are read.
namespace quantscope {

/// What an axis of a weight is to the product that it takes part in. In the order of a turned one.
enum class AxisRole { Stack, Output, Input };

/// To [stacks..., outputs, inputs], or nothing if the tensor is so already.
std::optional<Turn> turnByRoles(std::span<const std::int64_t> shape,
                                std::span<const AxisRole> roles);

/// Of the first or second operand of an equation such as "ab,bc->ac". Empty if it does not tell.
std::vector<AxisRole> einsumRoles(std::string_view equation, int operand);

/// Exchanges the last two of at least two axes.
Turn transposition(std::span<const std::int64_t> shape);

/// From [kernel..., inputs, outputs], as Keras and Flax store a convolution.
Turn convolutionTurn(std::span<const std::int64_t> shape);

/// Whether its axes are a permutation and its shapes hold as many weights, as a file must prove.
bool isValid(const Turn& turn);

/// Turns a tensor that has a Turn, or turns it back. A packed one then loses its planes.
void setTurned(StoredTensor& tensor, bool turned);

/// Exchanges the axes of any matrix.
void transpose(StoredTensor& matrix);

/// Gives `tensor` the order of `other`, if both have one shape in their source.
void turnLike(const TensorInfo& other, StoredTensor& tensor);

/// The values of a turned tensor, or others in their order, in the order of its source.
Extent inSourceOrder(const TensorInfo& tensor, const Extent& values);

/// `model` with every tensor turned back.
std::shared_ptr<const Model> withSourceAxes(const std::shared_ptr<const Model>& model);

/// Where a tensor's weight lies on each axis of its sourceShape().
std::vector<std::int64_t> sourceIndexOf(const TensorInfo& tensor, std::int64_t weight);

}  // namespace quantscope
