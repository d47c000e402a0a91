#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/model/contents.h"
#include "engine/readers/onnx/wire_reader.h"

namespace quantscope {

/// Finds the values of an ONNX model's tensors, in its file or beside it. Throws FileError.
class OnnxTensors {
 public:
  /// `bytes` reads all of `file`, and must outlive this.
  OnnxTensors(std::shared_ptr<const InputFile> file, ByteReader& bytes);

  /// Reads a TensorProto. An empty `name` stands for its own.
  StoredTensor read(Range message, std::string name);

  /// The value of a Constant node that is a number or a list, from its AttributeProto.
  std::optional<StoredTensor> readNumbers(Range attribute, std::string_view attributeName,
                                          std::string name);

  /// The model's file and those of the external data met so far.
  std::vector<std::filesystem::path> files() const;

 private:
  using Properties = std::map<std::string, std::string>;

  Extent externalData(Properties properties, const TensorInfo& tensor);
  [[noreturn]] void fail(const TensorInfo& tensor, std::string_view problem) const;

  std::shared_ptr<const InputFile> file_;
  ByteReader& bytes_;
  std::map<std::filesystem::path, std::shared_ptr<const InputFile>> external_;
};

/// Reads a StringStringEntryProto.
std::pair<std::string, std::string> readOnnxProperty(ByteReader& bytes, Range message);

}  // namespace quantscope
