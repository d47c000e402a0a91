#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/readers/formats.h"
#include "engine/readers/onnx/onnx_codes.h"
#include "engine/readers/onnx/onnx_fields.h"
#include "engine/readers/onnx/onnx_outline.h"
#include "engine/readers/onnx/onnx_tensors.h"
#include "engine/readers/onnx/onnx_weights.h"
#include "engine/readers/onnx/repeated_field.h"

namespace quantscope {
namespace onnx {
namespace {

/// Of nodes, inputs and outputs, which are all remembered.
constexpr std::int64_t kMostGraphParts = 2'000'000;

class ModelWalk {
 public:
  explicit ModelWalk(const std::shared_ptr<const InputFile>& file)
      : file_(file), bytes_(file), tensors_(file, bytes_) {}

  OnnxOutline run() && {
    bool hasGraph = false;
    for (WireReader fields(bytes_, {0, bytes_.remaining()}); fields.next();) {
      if (fields.field() == kIrVersion) {
        outline_.irVersion = fields.integer();
        outline_.irVersionField = fields.value();
      }
      if (fields.field() == kOpset) readOpset(fields.message());
      if (fields.field() == kProducer) contents_.metadata["producer"] = fields.text();
      if (fields.field() == kMetadata) {
        contents_.metadata.insert(readOnnxProperty(bytes_, fields.message()));
      }
      if (fields.field() == kFunction) readFunction(fields.message());
      if (fields.field() == kGraph) {
        readGraph(fields.message(), 1);
        hasGraph = true;
      }
    }
    if (!hasGraph) {
      throw FileError(bytes_.file(),
                      "starts like ONNX but has no graph: it is truncated, or not a model");
    }
    for (std::size_t i = 0; i < outline_.places.size(); ++i) {
      const OnnxPlace& place = outline_.places[i];
      TensorInfo& tensor = contents_.tensors[i].info;
      tensor.turn = outline_.flow.turnOf(place.scope, place.value, tensor.shape);
      codes_.mark(place.value, tensor);
      const auto users = outline_.users.find(tensor.name);
      if (users != outline_.users.end() && !place.definition.empty())
        labelByNode(outline_.nodes[users->second.front()], tensor);
    }
    contents_.files = tensors_.files();
    outline_.contents = std::move(contents_);
    outline_.file = file_;
    return std::move(outline_);
  }

 private:
  static std::string domainIn(const WireReader& field) {
    const std::string domain = shortText(field);
    return domain == "ai.onnx" ? "" : domain;
  }

  void countPart() {
    if (++parts_ <= kMostGraphParts) return;
    throw FileError(
        bytes_.file(),
        fmt::format("has more nodes, inputs and outputs than the limit of {}", kMostGraphParts));
  }

  void readOpset(Range opset) {
    std::string domain;
    std::int64_t version = 0;
    for (WireReader fields(bytes_, opset); fields.next();) {
      if (fields.field() == kOpsetDomain) domain = domainIn(fields);
      if (fields.field() == kOpsetVersion) version = fields.integer();
    }
    outline_.opsets[domain] = version;
  }

  /// Of a ValueInfoProto.
  std::string nameIn(Range value) {
    countPart();
    for (WireReader fields(bytes_, value); fields.next();) {
      if (fields.field() == 1) return fields.text();
    }
    return {};
  }

  bool isExternal(Range tensor) {
    bool external = false;
    for (WireReader fields(bytes_, tensor); fields.next();) {
      if (fields.field() == kDataLocation) external = fields.integer() == kLocationExternal;
    }
    return external;
  }

  void readGraph(Range graph, int depth) {
    if (depth > limits::kNesting) {
      throw FileError(bytes_.file(),
                      fmt::format("has graphs nested more than {} deep", limits::kNesting));
    }
    // Initializers come first, so that they keep their names whatever the subgraphs hold.
    for (WireReader fields(bytes_, graph); fields.next();) {
      if (fields.field() == kInitializer) {
        const Range message = fields.message();
        add(tensors_.read(message, ""),
            {.message = message, .definition = message, .graph = graph});
        if (scope_.empty()) ++outline_.definitions[outline_.places.back().value];
      }
      if (fields.field() == kSparseInitializer) readSparse(fields.message(), "");
    }
    for (WireReader fields(bytes_, graph); fields.next();) {
      if (fields.field() == kNode) readNode(fields.message(), graph, depth);
      if (!scope_.empty()) continue;
      if (fields.field() == kGraphInput)
        outline_.inputs.emplace(nameIn(fields.message()), fields.message());
      if (fields.field() == kGraphOutput) outline_.outputs.insert(nameIn(fields.message()));
    }
  }

  void readFunction(Range function) {
    std::vector<std::string> parameters;
    for (WireReader fields(bytes_, function); fields.next();) {
      if (fields.field() == kFunctionName) scope_ = shortText(fields);
      if (fields.field() == kParameter) parameters.push_back(fields.text());
    }
    outline_.functions.insert(scope_);
    outline_.flow.addFunction(scope_, std::move(parameters));
    for (WireReader fields(bytes_, function); fields.next();) {
      if (fields.field() == kFunctionNode) readNode(fields.message(), {}, 1);
    }
    scope_.clear();
  }

  /// A scope is kept with each of its values, so its length must be bounded.
  static std::string shortText(const WireReader& field) {
    constexpr std::size_t kLongest = 256;
    return field.text().substr(0, kLongest);
  }

  void readNumber(Range attribute, const std::string& name, OnnxNode& node) {
    constexpr std::string_view kCounts[] = {"K",    "N",          "axis",
                                            "bits", "block_size", "quantize_axis"};
    if (std::ranges::count(kCounts, name) > 0) {
      node.integers[name] = 0;  // A writer may leave out a field of zero.
      for (WireReader fields(bytes_, attribute); fields.next();) {
        if (fields.field() == kInteger) node.integers[name] = fields.integer();
      }
    } else if (node.operation == "Gemm" && (name == "alpha" || name == "beta")) {
      const Extent factor =
          repeatedNumbers(file_, bytes_, attribute, {kFloat, WireType::fixed32, 4});
      node.hasFactors |= factor.size != 4 || elementsOf<float>(factor, 0, 1).front() != 1;
    }
  }

  void readSetting(Range attribute, OnnxNode& node) {
    std::string name;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kAttributeName) name = fields.text();
    }
    readNumber(attribute, name, node);
    if (name != "transA" && name != "transB" && name != "perm" && name != "equation") return;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kReference) node.callerDecides = true;
      if (fields.field() == kString) node.equation = shortText(fields);
      if (fields.field() != kInteger) continue;
      (name == "transA" ? node.transposesA : node.transposesB) = fields.integer() != 0;
    }
    if (name != "perm") return;
    const Extent axes = repeatedNumbers(file_, bytes_, attribute, {kIntegers, WireType::varint, 8});
    node.permutation =
        elementsOf<std::int64_t>(axes, 0, std::min<std::int64_t>(axes.size / 8, limits::kRank + 1));
  }

  void readNode(Range node, Range graph, int depth) {
    countPart();
    OnnxNode summary{.message = node};
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() == kInput) summary.inputs.push_back(fields.text());
      if (fields.field() == kOutput) {
        summary.output = fields.text();
        if (scope_.empty()) ++outline_.definitions[summary.output];
      }
      if (fields.field() == kNodeName) summary.name = shortText(fields);
      if (fields.field() == kDomain) summary.domain = domainIn(fields);
      if (fields.field() == kOperator) summary.operation = shortText(fields);
    }
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() != kAttribute) continue;
      const bool isConstant = summary.operation == "Constant";
      if (isConstant) readConstant(fields.message(), summary, graph);
      readSetting(fields.message(), summary);
      for (WireReader parts(bytes_, fields.message()); parts.next();) {
        if (parts.field() == kSubgraph || parts.field() == kSubgraphs) {
          readGraph(parts.message(), depth + 1);
        } else if (!isConstant && (parts.field() == kTensor || parts.field() == kTensors)) {
          outline_.hasExternalAttributes |= isExternal(parts.message());
        }
      }
    }
    codes_.addNode(summary);
    if (scope_.empty()) {
      for (const std::string& input : summary.inputs)
        outline_.users[input].push_back(outline_.nodes.size());
      outline_.nodes.push_back(summary);
    }
    outline_.flow.addNode(scope_, std::move(summary));
  }

  void readConstant(Range attribute, const OnnxNode& node, Range graph) {
    const std::string& name = node.output;
    std::string attributeName;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kAttributeName) attributeName = fields.text();
      if (fields.field() == kTensor) {
        add(tensors_.read(fields.message(), name),
            {.message = fields.message(), .definition = node.message, .graph = graph});
      }
      if (fields.field() == kSparseTensor) readSparse(fields.message(), name);
    }
    if (auto tensor = tensors_.readNumbers(attribute, attributeName, name))
      add(std::move(*tensor), {.message = attribute, .isAttribute = true});
  }

  /// As the two arrays that the file holds.
  void readSparse(Range sparse, std::string name) {
    for (WireReader fields(bytes_, sparse); fields.next();) {
      if (fields.field() == kIndices)
        add(tensors_.read(fields.message(), name + ".indices"), {.message = fields.message()});
      if (fields.field() != kValues) continue;
      StoredTensor values = tensors_.read(fields.message(), name);
      name = values.info.name;
      values.info.name += ".values";
      add(std::move(values), {.message = fields.message()});
    }
  }

  /// The two branches of an If, and any two functions, may use the same name.
  void add(StoredTensor tensor, OnnxPlace place) {
    std::string& name = tensor.info.name;
    nameBytes_ += std::ssize(name);
    if (nameBytes_ > limits::kHeaderBytes) {
      throw FileError(
          bytes_.file(),
          fmt::format("has more bytes of tensor names than the limit of {}", limits::kHeaderBytes));
    }
    checkTensorCount(contents_.tensors.size() + 1, bytes_.file());
    place.scope = scope_;
    place.value = name;
    place.isExternal = !place.isAttribute && isExternal(place.message);
    if (!scope_.empty()) place.definition = {};
    outline_.places.push_back(std::move(place));
    if (const int use = ++uses_[name]; use > 1) name += fmt::format("#{}", use);
    contents_.tensors.push_back(std::move(tensor));
  }

  std::shared_ptr<const InputFile> file_;
  ByteReader bytes_;
  OnnxTensors tensors_;
  Contents contents_{.format = "ONNX"};
  std::map<std::string, int> uses_;
  std::int64_t nameBytes_ = 0;
  std::int64_t parts_ = 0;
  OnnxOutline outline_;
  OnnxCodes codes_;
  std::string scope_;
};

}  // namespace
}  // namespace onnx

bool probeOnnx(std::string_view head) {
  // There is no magic number, but writers start with field 1, a small version, and go on with one
  // of the model's other fields.
  constexpr std::string_view kLaterKeys = "\x12\x1A\x22\x28\x32\x3A\x42\x72";
  return head.size() > 3 && head[0] == '\x08' && head[1] >= 1 && head[1] <= 63 &&
         kLaterKeys.find(head[2]) != std::string_view::npos;
}

std::vector<const OnnxNode*> OnnxOutline::usersOf(const std::string& value) const {
  std::vector<const OnnxNode*> found;
  if (const auto indices = users.find(value); indices != users.end()) {
    for (const std::size_t index : indices->second) found.push_back(&nodes[index]);
  }
  return found;
}

OnnxOutline outlineOnnx(const std::shared_ptr<const InputFile>& file) {
  return onnx::ModelWalk(file).run();
}

Contents openOnnx(const std::shared_ptr<const InputFile>& file) {
  return withJoinedWeights(outlineOnnx(file));
}

}  // namespace quantscope
