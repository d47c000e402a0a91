#include "engine/readers/keras/keras_axes.h"

#include <algorithm>
#include <vector>

#include "engine/model/turn.h"

namespace quantscope {
namespace {

/// From [kernel..., channels, multiplier] to one filter for each output channel.
Turn depthwiseTurn(const std::vector<std::int64_t>& shape) {
  Turn turn = convolutionTurn(shape);
  std::swap(turn.axes[0], turn.axes[1]);
  turn.shape[0] *= turn.shape[1];
  turn.shape[1] = 1;
  return turn;
}

std::optional<Turn> withLeadingInputs(const std::vector<std::int64_t>& shape, std::size_t inputs) {
  std::vector<AxisRole> roles(shape.size(), AxisRole::Output);
  std::fill_n(roles.begin(), inputs, AxisRole::Input);
  return turnByRoles(shape, roles);
}

}  // namespace

std::size_t attentionInputAxes(std::string_view layer) {
  if (layer.starts_with('_')) layer.remove_prefix(1);
  if (layer == "attention_output" || layer == "output_dense") return 2;
  if (layer.ends_with("_dense")) layer = layer.substr(0, layer.rfind('_'));
  return layer == "query" || layer == "key" || layer == "value" ? 1 : 0;
}

std::optional<Turn> turnOfKerasWeight(const TensorInfo& weight, const KerasKernelHints& hints) {
  const Label& label = weight.label;
  const std::vector<std::int64_t>& shape = weight.shape;
  if (!label.part.ends_with("kernel") || shape.size() < 2) return std::nullopt;
  if (!hints.equation.empty()) return turnByRoles(shape, einsumRoles(hints.equation, 1));
  if (shape.size() == 2) return transposition(shape);
  if (label.part == "depthwise_kernel" || label.layerClass.starts_with("Depthwise")) {
    return depthwiseTurn(shape);
  }
  if (label.layerClass.find("Conv") != std::string::npos) return convolutionTurn(shape);
  if (const std::size_t inputs = attentionInputAxes(label.layer); inputs > 0) {
    return withLeadingInputs(shape, inputs);
  }
  if (shape.size() > 3 && hints.biasRank <= 1) return convolutionTurn(shape);
  if (hints.biasRank == 0 || hints.biasRank >= shape.size()) return std::nullopt;
  return withLeadingInputs(shape, shape.size() - hints.biasRank);
}

}  // namespace quantscope
