#pragma once

#include <cstdint>

/// The numbers of the fields that matter here, from onnx.proto.
namespace quantscope::onnx {

enum ModelField : std::uint32_t {
  kIrVersion = 1,
  kProducer = 2,
  kGraph = 7,
  kOpset = 8,
  kMetadata = 14,
  kFunction = 25,
};
enum OpsetField : std::uint32_t { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField : std::uint32_t {
  kNode = 1,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
  kSparseInitializer = 15,
};
enum FunctionField : std::uint32_t { kFunctionName = 1, kParameter = 4, kFunctionNode = 7 };
enum NodeField : std::uint32_t {
  kInput = 1,
  kOutput = 2,
  kNodeName = 3,
  kOperator = 4,
  kAttribute = 5,
  kDomain = 7,
};
enum AttributeField : std::uint32_t {
  kAttributeName = 1,
  kFloat = 2,
  kInteger = 3,
  kString = 4,
  kTensor = 5,
  kSubgraph = 6,
  kIntegers = 8,
  kTensors = 10,
  kSubgraphs = 11,
  kAttributeType = 20,
  kReference = 21,
  kSparseTensor = 22,
};
enum SparseField : std::uint32_t { kValues = 1, kIndices = 2 };
enum TensorField : std::uint32_t {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
constexpr std::int64_t kLocationExternal = 1;

}  // namespace quantscope::onnx
