#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/readers/onnx/onnx_outline.h"
#include "engine/targets/onnx/wire_message.h"
#include "engine/targets/target.h"

namespace quantscope::onnx {

/// TensorProto's numbers of the types that are written.
enum class ElementType { F32 = 1, U8 = 2, I8 = 3, I64 = 7, F16 = 10, U4 = 21, I4 = 22 };

/// An ONNX model that is to be copied with some changes.
class Source {
 public:
  /// Throws FileError.
  explicit Source(const Catalogue& model);

  const OnnxOutline& outline() const { return outline_; }

  /// Null for a weight that was joined from its codes.
  const OnnxPlace* placeOf(const TensorInfo& tensor) const;

 private:
  OnnxOutline outline_;
  std::map<std::string, std::size_t> indices_;
};

/// Collects the changes of one export, and lays it out as one file, or as a folder in which
/// external data stays external.
class ModelCopy {
 public:
  /// Makes an array from the planes of a quantized tensor.
  using Derivation = std::function<Extent(std::span<const Extent> planes)>;

  ModelCopy(const Source& source, const ExportInput& input, bool isFolder)
      : source_(source), input_(input), isFolder_(isFolder) {}

  WireEdits& edits() { return edits_; }

  /// A TensorProto's fields for `bytes` of data that come from a result: by `derive`, or without
  /// one as its decoded values. The caller removes or changes the tensor's own message.
  WireMessage dataOf(const TensorResult& result, std::int64_t bytes, Derivation derive);

  /// Gives a tensor its decoded values, in the place of its own.
  void decode(const TensorResult& result);

  /// `tail` has further fields of the model. Throws FileError.
  ExportLayout layOut(const WireMessage& tail = {}) &&;

 private:
  struct Array {
    Derivation derive;
    std::size_t gap = 0;
  };

  WireMessage dataFields(const WireMessage& bytes, bool isExternal);
  void changeData(const OnnxPlace& place, const WireMessage& data);

  const Source& source_;
  const ExportInput& input_;
  bool isFolder_;
  WireEdits edits_;
  WireMessage external_;
  std::map<std::size_t, std::vector<Array>> arrays_;  ///< By tensor.
  std::size_t gaps_ = 0;
};

/// A TensorProto's fields but for its name and data.
WireMessage tensorHeader(ElementType type, std::span<const std::int64_t> shape);

/// The model with decoded values in the place of its weights, as one file. Throws FileError.
ExportLayout layOutSimulated(const Source& source, const ExportInput& input);

}  // namespace quantscope::onnx
