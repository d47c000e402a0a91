#pragma once

#include <string_view>

namespace quantscope {

/// An element type of PyTorch.
struct TorchType {
  std::string_view name;     ///< As TensorInfo::typeName has it.
  std::string_view storage;  ///< Its storage class. The newer types have none.
  int bytes = 0;
  int parts = 1;  ///< Numbers in an element, each with its own byte order.
};

/// By a global such as "torch.bfloat16" or "torch.cuda.FloatStorage". Null for any other.
const TorchType* torchTypeOf(std::string_view global);

}  // namespace quantscope
