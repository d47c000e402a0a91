#include "engine/calibration/orientation.h"

#include <algorithm>
#include <string>

namespace quantscope {
namespace {

/// The kernels take no longer axis, nor a larger matrix that they cannot cut.
constexpr std::int64_t kLongest = std::int64_t{1} << 30;
constexpr std::int64_t kMostExperts = 1 << 20;

std::string_view moduleOf(std::string_view name) {
  constexpr std::string_view kSuffix = ".weight";
  return name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : name;
}

std::string_view leafOf(std::string_view module) {
  return module.substr(module.find_last_of("./") + 1);
}

bool wasTransposed(const TensorInfo& tensor) {
  return tensor.rearranged.find("transposed") != std::string::npos;
}

}  // namespace

Orientation::Orientation(std::span<const TensorInfo* const> tensors) {
  for (const TensorInfo* tensor : tensors) {
    const std::string_view module = moduleOf(tensor->name);
    byModule_.emplace(module, tensor);
    // Other models have GPT-2's names on ordinary layers. These two never narrow their input.
    if (tensor->shape.size() == 2 && (leafOf(module) == "c_fc" || leafOf(module) == "c_attn") &&
        tensor->shape[0] != tensor->shape[1]) {
      hasConv1d_ |= (tensor->shape[0] < tensor->shape[1]) != wasTransposed(*tensor);
    }
  }
}

std::optional<Calibration> Orientation::extentsOf(const TensorInfo& tensor) const {
  std::span<const std::int64_t> shape = tensor.shape;
  if (shape.size() == 4 && shape[2] == 1 && shape[3] == 1) shape = shape.first(2);
  if (!isFloating(tensor.type) || tensor.elements() == 0 || shape.size() < 2 || shape.size() > 3) {
    return std::nullopt;
  }
  Calibration extents{.experts = shape.size() == 3 ? shape[0] : 1,
                      .outputs = shape[shape.size() - 2],
                      .inputs = shape.back(),
                      .inputsFirst = hasInputsFirst(tensor)};
  if (extents.inputsFirst) std::swap(extents.outputs, extents.inputs);
  if (extents.experts > kMostExperts || extents.outputSpan() > kLongest) return std::nullopt;
  return extents;
}

bool Orientation::hasInputsFirst(const TensorInfo& tensor) const {
  const std::string_view module = moduleOf(tensor.name);
  const std::string_view leaf = leafOf(module);
  if (tensor.shape.size() == 3) return expertsHaveInputsFirst(module);
  const bool isConv1d =
      hasConv1d_ && (leaf == "c_attn" || leaf == "q_attn" || leaf == "c_proj" || leaf == "c_fc");
  const bool isKernel =
      tensor.label.part.ends_with("kernel") || leaf.substr(0, leaf.find(':')).ends_with("kernel");
  const bool isOperand = module.starts_with("onnx::MatMul");
  return (isConv1d || isKernel || isOperand) && !wasTransposed(tensor);
}

/// transformers stacks some models' experts one way and some the other. Which shows in how the
/// fused gate and up matrices, of twice the inner width, lie to the down matrices.
bool Orientation::expertsHaveInputsFirst(std::string_view module) const {
  const std::string parent(module.substr(0, module.size() - leafOf(module).size()));
  const auto up = byModule_.find(parent + "gate_up_proj");
  const auto down = byModule_.find(parent + "down_proj");
  if (up == byModule_.end() || down == byModule_.end()) return false;
  const std::vector<std::int64_t>& fused = up->second->shape;
  const std::vector<std::int64_t>& narrowing = down->second->shape;
  return fused.size() == 3 && narrowing.size() == 3 && fused[1] == narrowing[2] &&
         fused[2] == 2 * narrowing[1];
}

}  // namespace quantscope
