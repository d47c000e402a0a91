#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/readers/formats.h"
#include "engine/readers/onnx/onnx_codes.h"
#include "engine/readers/onnx/onnx_flow.h"
#include "engine/readers/onnx/onnx_tensors.h"
#include "engine/readers/onnx/repeated_field.h"

namespace quantscope {
namespace {

// The numbers of the fields that matter here, from onnx.proto.
enum ModelField : std::uint32_t { kProducer = 2, kGraph = 7, kMetadata = 14, kFunction = 25 };
enum GraphField : std::uint32_t { kNode = 1, kInitializer = 5, kSparseInitializer = 15 };
enum FunctionField : std::uint32_t { kFunctionName = 1, kParameter = 4, kFunctionNode = 7 };
enum NodeField : std::uint32_t { kInput = 1, kOutput = 2, kOperator = 4, kAttribute = 5 };
enum AttributeField : std::uint32_t {
  kAttributeName = 1,
  kInteger = 3,
  kString = 4,
  kTensor = 5,
  kSubgraph = 6,
  kIntegers = 8,
  kSubgraphs = 11,
  kReference = 21,
  kSparseTensor = 22,
};
enum SparseField : std::uint32_t { kValues = 1, kIndices = 2 };

class ModelWalk {
 public:
  explicit ModelWalk(const std::shared_ptr<const InputFile>& file)
      : file_(file), bytes_(file), tensors_(file, bytes_) {}

  Contents run() && {
    bool hasGraph = false;
    for (WireReader fields(bytes_, {0, bytes_.remaining()}); fields.next();) {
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
    for (std::size_t i = 0; i < scopedNames_.size(); ++i) {
      TensorInfo& tensor = contents_.tensors[i].info;
      tensor.turn = flow_.turnOf(scopedNames_[i].first, scopedNames_[i].second, tensor.shape);
      codes_.mark(scopedNames_[i].second, tensor);
    }
    contents_.files = tensors_.files();
    return std::move(contents_);
  }

 private:
  void readGraph(Range graph, int depth) {
    if (depth > limits::kNesting) {
      throw FileError(bytes_.file(),
                      fmt::format("has graphs nested more than {} deep", limits::kNesting));
    }
    // Initializers come first, so that they keep their names whatever the subgraphs hold.
    for (WireReader fields(bytes_, graph); fields.next();) {
      if (fields.field() == kInitializer) add(tensors_.read(fields.message(), ""));
      if (fields.field() == kSparseInitializer) readSparse(fields.message(), "");
    }
    for (WireReader fields(bytes_, graph); fields.next();) {
      if (fields.field() == kNode) readNode(fields.message(), depth);
    }
  }

  void readFunction(Range function) {
    std::vector<std::string> parameters;
    for (WireReader fields(bytes_, function); fields.next();) {
      if (fields.field() == kFunctionName) scope_ = shortText(fields);
      if (fields.field() == kParameter) parameters.push_back(fields.text());
    }
    flow_.addFunction(scope_, std::move(parameters));
    for (WireReader fields(bytes_, function); fields.next();) {
      if (fields.field() == kFunctionNode) readNode(fields.message(), 1);
    }
    scope_.clear();
  }

  /// A scope is kept with each of its values, so its length must be bounded.
  static std::string shortText(const WireReader& field) {
    constexpr std::size_t kLongest = 256;
    return field.text().substr(0, kLongest);
  }

  void readSetting(Range attribute, OnnxNode& node) {
    std::string name;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kAttributeName) name = fields.text();
    }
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

  void readNode(Range node, int depth) {
    OnnxNode summary;
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() == kInput) summary.inputs.push_back(fields.text());
      if (fields.field() == kOutput) summary.output = fields.text();
      if (fields.field() == kOperator) summary.operation = shortText(fields);
    }
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() != kAttribute) continue;
      if (summary.operation == "Constant") readConstant(fields.message(), summary.output);
      readSetting(fields.message(), summary);
      for (WireReader parts(bytes_, fields.message()); parts.next();) {
        if (parts.field() == kSubgraph || parts.field() == kSubgraphs) {
          readGraph(parts.message(), depth + 1);
        }
      }
    }
    codes_.addNode(summary);
    flow_.addNode(scope_, std::move(summary));
  }

  void readConstant(Range attribute, const std::string& name) {
    std::string attributeName;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kAttributeName) attributeName = fields.text();
      if (fields.field() == kTensor) add(tensors_.read(fields.message(), name));
      if (fields.field() == kSparseTensor) readSparse(fields.message(), name);
    }
    if (auto tensor = tensors_.readNumbers(attribute, attributeName, name)) add(std::move(*tensor));
  }

  /// As the two arrays that the file holds.
  void readSparse(Range sparse, std::string name) {
    for (WireReader fields(bytes_, sparse); fields.next();) {
      if (fields.field() == kIndices) add(tensors_.read(fields.message(), name + ".indices"));
      if (fields.field() != kValues) continue;
      StoredTensor values = tensors_.read(fields.message(), name);
      name = values.info.name;
      values.info.name += ".values";
      add(std::move(values));
    }
  }

  /// The two branches of an If, and any two functions, may use the same name.
  void add(StoredTensor tensor) {
    std::string& name = tensor.info.name;
    nameBytes_ += std::ssize(name);
    if (nameBytes_ > limits::kHeaderBytes) {
      throw FileError(
          bytes_.file(),
          fmt::format("has more bytes of tensor names than the limit of {}", limits::kHeaderBytes));
    }
    checkTensorCount(contents_.tensors.size() + 1, bytes_.file());
    scopedNames_.emplace_back(scope_, name);
    if (const int use = ++uses_[name]; use > 1) name += fmt::format("#{}", use);
    contents_.tensors.push_back(std::move(tensor));
  }

  std::shared_ptr<const InputFile> file_;
  ByteReader bytes_;
  OnnxTensors tensors_;
  Contents contents_{.format = "ONNX"};
  std::map<std::string, int> uses_;
  std::int64_t nameBytes_ = 0;
  OnnxFlow flow_;
  OnnxCodes codes_;
  std::string scope_;
  std::vector<std::pair<std::string, std::string>>
      scopedNames_;  ///< Each tensor's scope and name there.
};

}  // namespace

bool probeOnnx(std::string_view head) {
  // There is no magic number, but writers start with field 1, a small version, and go on with one
  // of the model's other fields.
  constexpr std::string_view kLaterKeys = "\x12\x1A\x22\x28\x32\x3A\x42\x72";
  return head.size() > 3 && head[0] == '\x08' && head[1] >= 1 && head[1] <= 63 &&
         kLaterKeys.find(head[2]) != std::string_view::npos;
}

Contents openOnnx(const std::shared_ptr<const InputFile>& file) { return ModelWalk(file).run(); }

}  // namespace quantscope
