#pragma once

#include "engine/analysis/results.h"
#include "engine/targets/onnx/model_copy.h"

/// Which operators decode a weight, given the graph around it.
namespace quantscope::onnx {

constexpr const char* kRuntimeDomain = "com.microsoft";
constexpr std::int64_t kPerAxisOpset = 13;
constexpr std::int64_t kBlockOpset = 21;  ///< Which also has 4-bit types.

/// From this version on, an initializer need not be an input, and one that is may be overridden.
constexpr std::int64_t kConstantsIrVersion = 4;

/// What ONNX Runtime's kernels take.
constexpr int kBlockSizes[] = {256, 128, 64, 32, 16};

/// The values that take a weight's place have its name and one of these.
constexpr const char* kCodesEnding = "_quantized";
constexpr const char* kScalesEnding = "_scale";
constexpr const char* kZeroPointsEnding = "_zero_point";
constexpr const char* kShapeEnding = "_shape";
constexpr const char* kBlocksEnding = "_blocks";
constexpr const char* kFloatsEnding = "_float32";
constexpr const char* kProductEnding = "_without_bias";  ///< After the name of a Gemm's output.

enum class WeightForm {
  Product,     ///< Each node that uses it becomes MatMulNBits,
  Table,       ///< or GatherBlockQuantized.
  Dequantized  ///< DequantizeLinear gives the weight, and those nodes stay.
};

std::int64_t standardOpsetOf(const OnnxOutline& outline);

/// For a scheme that assignWeight has given.
WeightForm formOf(const OnnxOutline& outline, const TensorInfo& weight, const Scheme& scheme);

Assignment assignWeight(const Source& source, const TensorInfo& weight, const Scheme& wanted);

}  // namespace quantscope::onnx
