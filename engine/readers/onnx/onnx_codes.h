#pragma once

#include <map>
#include <string>

#include "engine/model/contents.h"
#include "engine/readers/onnx/onnx_flow.h"

namespace quantscope {

/// Finds the tensors of a quantized ONNX model that hold codes.
class OnnxCodes {
 public:
  void addNode(const OnnxNode& node);

  /// Marks the tensor, which the graph knows as `value`, if it is BareCodes.
  void mark(const std::string& value, TensorInfo& tensor) const;

 private:
  std::map<std::string, std::string> operations_;  ///< The quantized one that takes each value.
};

}  // namespace quantscope
