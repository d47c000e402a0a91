#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/model/contents.h"
#include "engine/readers/onnx/onnx_flow.h"

namespace quantscope {

/// Where a tensor lies in its model. The ranges are those of messages in the file.
struct OnnxPlace {
  std::string scope;  ///< As for OnnxFlow.
  std::string value;  ///< Its name there.
  Range message;      ///< Its TensorProto, or else the attribute that lists its numbers.
  bool isAttribute = false;
  bool isExternal = false;
  Range definition;  ///< Its initializer or Constant node. Empty if it is sparse or a function's.
  Range graph;       ///< Which holds the definition.
};

/// What one pass over an ONNX file finds. Its values and nodes are those of the graph and its
/// subgraphs, not those of functions.
struct OnnxOutline {
  std::shared_ptr<const InputFile> file;
  Contents contents;              ///< The tensors as they are stored, codes apart from scales.
  std::vector<OnnxPlace> places;  ///< One for each tensor.
  OnnxFlow flow;

  std::int64_t irVersion = 0;
  Range irVersionField;
  std::map<std::string, std::int64_t> opsets;  ///< By domain. The standard one's name is empty.
  std::set<std::string> functions;
  bool hasExternalAttributes = false;  ///< Other than the values of Constant nodes.

  std::vector<OnnxNode> nodes;
  std::map<std::string, std::vector<std::size_t>> users;  ///< The nodes that take each value.
  std::map<std::string, int> definitions;  ///< How many initializers and nodes give each value.
  std::multimap<std::string, Range> inputs;
  std::set<std::string> outputs;

  std::vector<const OnnxNode*> usersOf(const std::string& value) const;
};

/// Throws FileError.
OnnxOutline outlineOnnx(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
