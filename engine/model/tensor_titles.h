#pragma once

#include <string>

#include "engine/model/model.h"

/// How lists for people show a tensor.
namespace quantscope {

/// As "Dense kernel of encoder", or without the layer if the tensor's name has it. Empty where
/// there is no label.
inline std::string labelTextOf(const TensorInfo& tensor) {
  const Label& label = tensor.label;
  if (label.part.empty()) return {};
  const bool namesLayer =
      ('/' + tensor.name + '/').find('/' + label.layer + '/') != std::string::npos;
  return namesLayer || label.layer.empty() ? label.text() : label.text() + " of " + label.layer;
}

/// A shape, an index or a single number that an ONNX graph computes with. Lists leave these out.
inline bool isGraphConstant(const Catalogue& model, const TensorInfo& tensor) {
  return model.format == "ONNX" &&
         (tensor.type == DataType::I64 || tensor.type == DataType::Bool || tensor.elements() <= 1);
}

}  // namespace quantscope
