#include "engine/readers/onnx/onnx_reader.h"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/readers/onnx/onnx_tensors.h"

namespace quantscope {
namespace {

// The numbers of the fields that matter here, from onnx.proto.
enum ModelField : std::uint32_t { kProducer = 2, kGraph = 7, kMetadata = 14, kFunction = 25 };
enum GraphField : std::uint32_t { kNode = 1, kInitializer = 5, kSparseInitializer = 15 };
enum FunctionField : std::uint32_t { kFunctionNode = 7 };
enum NodeField : std::uint32_t { kOutput = 2, kOperator = 4, kAttribute = 5 };
enum AttributeField : std::uint32_t {
  kAttributeName = 1,
  kTensor = 5,
  kSubgraph = 6,
  kSubgraphs = 11,
  kSparseTensor = 22,
};
enum SparseField : std::uint32_t { kValues = 1, kIndices = 2 };

class ModelWalk {
 public:
  explicit ModelWalk(const std::shared_ptr<const InputFile>& file)
      : bytes_({file, 0, file->size()}, file->path()), tensors_(file, bytes_) {}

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
    contents_.files = tensors_.files();
    return std::move(contents_);
  }

 private:
  void readGraph(WireRange graph, int depth) {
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

  void readFunction(WireRange function) {
    for (WireReader fields(bytes_, function); fields.next();) {
      if (fields.field() == kFunctionNode) readNode(fields.message(), 1);
    }
  }

  void readNode(WireRange node, int depth) {
    std::string output;
    bool isConstant = false;
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() == kOutput) output = fields.text();
      if (fields.field() == kOperator) isConstant = fields.text() == "Constant";
    }
    for (WireReader fields(bytes_, node); fields.next();) {
      if (fields.field() != kAttribute) continue;
      if (isConstant) readConstant(fields.message(), output);
      for (WireReader parts(bytes_, fields.message()); parts.next();) {
        if (parts.field() == kSubgraph || parts.field() == kSubgraphs) {
          readGraph(parts.message(), depth + 1);
        }
      }
    }
  }

  void readConstant(WireRange attribute, const std::string& name) {
    std::string attributeName;
    for (WireReader fields(bytes_, attribute); fields.next();) {
      if (fields.field() == kAttributeName) attributeName = fields.text();
      if (fields.field() == kTensor) add(tensors_.read(fields.message(), name));
      if (fields.field() == kSparseTensor) readSparse(fields.message(), name);
    }
    if (auto tensor = tensors_.readNumbers(attribute, attributeName, name)) add(std::move(*tensor));
  }

  /// As the two arrays that the file holds.
  void readSparse(WireRange sparse, std::string name) {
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
    if (const int use = ++uses_[name]; use > 1) name += fmt::format("#{}", use);
    contents_.tensors.push_back(std::move(tensor));
  }

  ByteReader bytes_;
  OnnxTensors tensors_;
  Contents contents_{.format = "ONNX"};
  std::map<std::string, int> uses_;
  std::int64_t nameBytes_ = 0;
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
