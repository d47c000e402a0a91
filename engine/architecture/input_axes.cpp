#include "engine/architecture/input_axes.h"

#include "engine/architecture/model_spec.h"
#include "engine/model/turn.h"

namespace quantscope {
namespace {

/// Weights of Flax, Keras or ONNX that were moved into a plain container keep only their names.
std::optional<Turn> turnByName(const TensorInfo& tensor) {
  const std::string_view name = std::string_view(tensor.name).substr(0, tensor.name.rfind(":0"));
  const std::string_view leaf = name.substr(name.find_last_of("./") + 1);
  const bool isKernel = leaf == "kernel" || leaf == "recurrent_kernel";
  if (isKernel && tensor.shape.size() > 3) return convolutionTurn(tensor.shape);
  if (tensor.shape.size() == 2 && (isKernel || name.starts_with("onnx::MatMul"))) {
    return transposition(tensor.shape);
  }
  return std::nullopt;
}

}  // namespace

void markInputAxes(Contents& contents) {
  // A graph or a layer list has said all there is to say, and a GGUF has runtime order throughout.
  if (contents.format == "ONNX" || contents.format == "keras" || contents.format == "gguf") return;
  const ModelSpec& spec = specOf(contents);
  for (StoredTensor& tensor : contents.tensors) {
    TensorInfo& info = tensor.info;
    if (info.turn || info.shape.size() < 2) continue;
    if (!spec.of(info.name).inputsFirst) {
      info.turn = turnByName(info);
    } else if (info.packed && info.packed->outputsFirst) {
      info.turn = transposition(transposition(info.shape).shape);
      info.turned = true;
      info.rearranged = "transposed";
    } else {
      info.turn = transposition(info.shape);
    }
  }
}

}  // namespace quantscope
