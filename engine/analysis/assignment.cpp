#include "engine/analysis/assignment.h"

#include <tbb/parallel_for.h>

#include "engine/analysis/default_rule.h"

namespace quantscope {
namespace {

/// The most weights that a scheme may need in memory at once, as one scale for a whole row does.
constexpr std::int64_t kLargestChunk = std::int64_t{1} << 26;

std::string reasonToKeepAlways(const TensorInfo& tensor) {
  if (!tensor.note.empty()) return tensor.note;
  if (tensor.type == DataType::Other) return tensor.typeName + " cannot be quantized";
  if (!isFloating(tensor.type)) return "not floating point";
  if (bytesOf(tensor.type) == 1) return "already 8-bit floating point";
  if (tensor.elements() == 0) return "empty";
  return {};
}

Assignment assignByRecipe(const TensorInfo& tensor, const Recipe& recipe) {
  if (std::string reason = reasonToKeepAlways(tensor); !reason.empty()) {
    return keptAssignment(tensor, std::move(reason));
  }
  if (const Recipe::Rule* rule = recipe.ruleFor(tensor.name)) {
    return rule->scheme ? assignScheme(tensor, rule->scheme)
                        : keptAssignment(tensor, "matches the rule " + rule->match);
  }
  const std::string_view reason = recipe.all ? std::string_view() : reasonToKeepByDefault(tensor);
  return reason.empty() ? assignScheme(tensor, recipe.defaultScheme)
                        : keptAssignment(tensor, std::string(reason));
}

}  // namespace

Assignment keptAssignment(const TensorInfo& tensor, std::string reason) {
  // An export holds a quantized source in our own planes, or where there are none as its values.
  std::int64_t bytes = tensor.storedBytes;
  if (tensor.packed) bytes = Layout(tensor.packed->scheme, tensor.packed->matrix).totalBytes();
  if (tensor.dequantized) {
    bytes = tensor.readableBytes();
    reason += "; written as float32";
  }
  return {.bytes = bytes, .reason = std::move(reason)};
}

Assignment assignScheme(const TensorInfo& tensor, const Choice& scheme) {
  if (std::string reason = reasonToKeepAlways(tensor); !reason.empty()) {
    return keptAssignment(tensor, std::move(reason));
  }
  if (!scheme) return keptAssignment(tensor, "the scheme is keep");

  Adapted adapted = adaptToShape(*scheme, tensor.shape, tensor.channelsFirst);
  const Layout layout(adapted.scheme, matrixOf(adapted.scheme, tensor.shape, tensor.channelsFirst));
  if (tensor.elements() > kLargestChunk &&
      layout.chunks({0, 1}, 1).front().matrix.size() > kLargestChunk) {
    return keptAssignment(tensor, "too many weights would share a scale; choose a block size");
  }
  const bool fellBack = !adapted.reason.empty();
  return {.scheme = std::move(adapted.scheme),
          .matrix = layout.matrix(),
          .bytes = layout.totalBytes(),
          .reason = std::move(adapted.reason),
          .fallbackFrom = fellBack ? scheme : Choice()};
}

std::vector<Assignment> assignSchemes(const Model& model, const Recipe& recipe) {
  const std::vector<TensorInfo>& tensors = model.tensors();
  std::vector<Assignment> assignments(tensors.size());
  using Indices = tbb::blocked_range<std::size_t>;
  tbb::parallel_for(Indices(0, tensors.size(), 512), [&](const Indices& indices) {
    for (std::size_t i = indices.begin(); i < indices.end(); ++i) {
      assignments[i] = assignByRecipe(tensors[i], recipe);
    }
  });
  return assignments;
}

}  // namespace quantscope
