#pragma once

#include <algorithm>
#include <string>

#include "engine/model/model.h"

/// How lists for people show a tensor.
namespace quantscope {

/// PyTorch's ONNX exporter numbers most weights, but names each node after its module. So the node
/// "/encoder/layer.0/query/MatMul" gives "encoder.layer.0.query". Empty for any other label.
inline std::string exportedModuleOf(const Label& label) {
  const std::string operation = '/' + label.layerClass;
  const std::string& node = label.layer;
  if (!node.starts_with('/') || !node.ends_with(operation) || node == operation) return {};
  std::string module = node.substr(1, node.size() - operation.size() - 1);
  std::ranges::replace(module, '/', '.');
  return module;
}

/// As "Dense kernel of encoder", or without the layer if the tensor's name has it. Empty where
/// there is no label.
inline std::string labelTextOf(const TensorInfo& tensor) {
  const Label& label = tensor.label;
  if (label.part.empty()) return {};
  if (std::string module = exportedModuleOf(label); !module.empty()) return module;
  const bool namesLayer =
      ('/' + tensor.name + '/').find('/' + label.layer + '/') != std::string::npos;
  return namesLayer || label.layer.empty() ? label.text() : label.text() + " of " + label.layer;
}

/// The name, and after one that is only a number the module.
inline std::string nameWithModuleOf(const TensorInfo& tensor) {
  const std::string module = exportedModuleOf(tensor.label);
  return module.empty() ? tensor.name : tensor.name + " · " + module;
}

/// A shape, an index or a single number that an ONNX graph computes with. Lists leave these out.
inline bool isGraphConstant(const Catalogue& model, const TensorInfo& tensor) {
  return model.format == "ONNX" &&
         (tensor.type == DataType::I64 || tensor.type == DataType::Bool || tensor.elements() <= 1);
}

}  // namespace quantscope
