// The source's graph, in which each quantized weight gives way to its codes, scales and zero points
// and to the operators that decode them. The opset stays, as raising it would change other nodes.

#include <algorithm>
#include <utility>

#include "engine/model/packed_words.h"
#include "engine/readers/onnx/onnx_fields.h"
#include "engine/readers/onnx/onnx_weights.h"
#include "engine/targets/folder/zero_point_arrays.h"
#include "engine/targets/onnx/weight_form.h"
#include "engine/targets/rows.h"
#include "engine/text.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope {
namespace onnx {
namespace {

using Lengths = std::vector<std::int64_t>;
using Planes = std::span<const Extent>;

constexpr std::int64_t kFourBitIrVersion = 10;
constexpr std::int64_t kIntegerAttribute = 2;

struct NewNode {
  std::string operation;
  std::vector<std::string> inputs;
  std::string output;
  std::map<std::string, std::int64_t> integers;
  std::string domain;
  std::string name;
};

/// As a field of a graph.
WireMessage fieldOf(const NewNode& node) {
  WireMessage fields;
  for (const std::string& input : node.inputs) fields.text(kInput, input);
  fields.text(kOutput, node.output).text(kNodeName, node.name).text(kOperator, node.operation);
  for (const auto& [name, value] : node.integers) {
    fields.message(kAttribute, WireMessage()
                                   .text(kAttributeName, name)
                                   .number(kInteger, value)
                                   .number(kAttributeType, kIntegerAttribute));
  }
  return WireMessage().message(kNode, fields.text(kDomain, node.domain));
}

/// What the new nodes and types ask of the model.
struct Needs {
  std::int64_t irVersion = kConstantsIrVersion;
  bool runtimeDomain = false;
};

/// Puts one quantized weight into the graph.
class WeightWriter {
 public:
  WeightWriter(const Source& source, const TensorInfo& weight, const TensorResult& result,
               ModelCopy& copy, Needs& needs)
      : outline_(source.outline()),
        place_(*source.placeOf(weight)),
        weight_(weight),
        result_(result),
        copy_(copy),
        needs_(needs),
        scheme_(result.fit->scheme),
        matrix_(result.fit->matrix),
        blocks_{matrix_.rows, Layout(scheme_, matrix_).blocksPerRow()},
        bits_(scheme_.type->bits) {}

  void run() && {
    const WeightForm form = formOf(outline_, weight_, scheme_);
    if (form == WeightForm::Dequantized) {
      dequantize();
    } else {
      replaceUsers(form);
    }
    copy_.edits().replace(place_.definition, std::move(initializers_));
  }

 private:
  std::string addArray(const char* ending, ElementType type, const Lengths& shape,
                       std::int64_t bytes, ModelCopy::Derivation derive) {
    std::string name = weight_.name + ending;
    initializers_.message(kInitializer,
                          tensorHeader(type, shape)
                              .text(kName, name)
                              .append(copy_.dataOf(result_, bytes, std::move(derive))));
    return name;
  }

  std::string addScales(const Lengths& shape, bool transposed) {
    const int width = bytesOf(scheme_.scale);
    return addArray(kScalesEnding, width == 2 ? ElementType::F16 : ElementType::F32, shape,
                    blocks_.size() * width, [=, blocks = blocks_](Planes planes) {
                      return transposed ? transposedElements(planes[1], width, blocks) : planes[1];
                    });
  }

  /// ONNX Runtime's own operators take our planes of codes and scales as they are.
  void replaceUsers(WeightForm form) {
    needs_.runtimeDomain = true;
    const auto [rows, columns] = matrix_;
    const std::int64_t rowBytes = columns * bits_ / 8;
    const Lengths shape = form == WeightForm::Table
                              ? Lengths{rows, rowBytes}
                              : Lengths{rows, blocks_.columns, rowBytes / blocks_.columns};
    const std::string codes = addArray(kCodesEnding, ElementType::U8, shape, rows * rowBytes,
                                       [](Planes planes) { return planes[0]; });
    std::vector parameters{addScales({rows, blocks_.columns}, false)};
    if (hasZeroPoints(scheme_)) {
      const std::int64_t length = ceilDiv(blocks_.columns * bits_, 8);
      parameters.push_back(addArray(kZeroPointsEnding, ElementType::U8, {rows, length},
                                    rows * length, [count = rows, bits = bits_](Planes planes) {
                                      return streamsOfRows(planes.back(), count, bits);
                                    }));
    }

    for (const OnnxNode* user : outline_.usersOf(weight_.name)) {
      NewNode node{.output = user->output,
                   .integers = {{"bits", bits_}, {"block_size", scheme_.blockSize}},
                   .domain = kRuntimeDomain,
                   .name = user->name};
      if (form == WeightForm::Table) {
        node.operation = "GatherBlockQuantized";
        node.inputs = {codes, user->input(1)};
        node.integers.insert({{"gather_axis", 0}, {"quantize_axis", 1}});
      } else {
        node.operation = "MatMulNBits";
        node.inputs = {user->input(0), codes};
        node.integers.insert({{"K", columns}, {"N", rows}});
      }
      node.inputs.insert(node.inputs.end(), parameters.begin(), parameters.end());
      const std::string bias = user->input(2);  // A Gemm's, which may have any shape.
      if (!bias.empty()) node.output += kProductEnding;
      WireMessage nodes = fieldOf(node);
      if (!bias.empty()) nodes.append(fieldOf({"Add", {node.output, bias}, user->output}));
      copy_.edits().replace(user->message, std::move(nodes));
    }
  }

  /// Codes or zero points as a tensor of an integer type, in which rows have no padding.
  std::string addIntegers(const char* ending, const Lengths& shape, Matrix matrix,
                          const ModelCopy::Derivation& fieldsOf) {
    using enum ElementType;
    const bool isSigned = !hasZeroPoints(scheme_);
    const ElementType fourBits = isSigned ? I4 : U4;
    const ElementType eightBits = isSigned ? I8 : U8;
    if (bits_ == 4) needs_.irVersion = kFourBitIrVersion;
    const auto derive = [=, bits = bits_, transposed = weight_.turned](Planes planes) {
      Extent fields = fieldsOf(planes);
      if (transposed) fields = transposedElements(fields, 1, matrix);
      return streamsOfRows(isSigned ? withTopBitsFlipped(fields, bits) : fields, 1, bits);
    };
    return addArray(ending, bits_ == 4 ? fourBits : eightBits, shape,
                    ceilDiv(matrix.size() * bits_, 8), derive);
  }

  /// The shapes under which DequantizeLinear sees our rows and blocks.
  struct Tiling {
    Lengths codes;
    Lengths scales;
    std::map<std::string, std::int64_t> attributes;
  };

  Tiling tiling() const {
    const Lengths& own = weight_.sourceShape();
    const auto [rows, columns] = matrix_;
    if (scheme_.grouping == Grouping::Tensor) return {own, {}, {}};
    if (scheme_.grouping == Grouping::Row) {
      if (weight_.turned) return {own, {rows}, {{"axis", 1}}};
      return {rows == own.front() ? own : Lengths{rows, columns}, {rows}, {{"axis", 0}}};
    }
    const int size = scheme_.blockSize;
    if (standardOpsetOf(outline_) < kBlockOpset)  // Each block poses as a channel.
      return {{blocks_.size(), size}, {blocks_.size()}, {{"axis", 0}}};
    if (weight_.turned) return {own, {blocks_.columns, rows}, {{"axis", 0}, {"block_size", size}}};
    return {{rows, columns}, {rows, blocks_.columns}, {{"axis", 1}, {"block_size", size}}};
  }

  void dequantize() {
    const Tiling tiles = tiling();
    const Lengths& shape = weight_.sourceShape();
    const Matrix whole{weight_.shape.front(), weight_.elements() / weight_.shape.front()};
    const bool isStandard = standardOpsetOf(outline_) >= (bits_ == 4 ? kBlockOpset : kPerAxisOpset);
    needs_.runtimeDomain |= !isStandard;

    std::vector inputs{addIntegers(kCodesEnding, tiles.codes, whole,
                                   [matrix = matrix_, bits = bits_](Planes planes) {
                                     return fieldsOfRows(planes[0], matrix, bits);
                                   }),
                       addScales(tiles.scales, weight_.turned)};
    if (hasZeroPoints(scheme_)) {
      inputs.push_back(addIntegers(kZeroPointsEnding, tiles.scales, blocks_,
                                   [](Planes planes) { return planes.back(); }));
    }

    const bool reshapes = tiles.codes != shape;
    const bool casts = weight_.type == DataType::F16;
    const std::string floats = casts ? weight_.name + kFloatsEnding : weight_.name;
    const std::string decoded = reshapes ? weight_.name + kBlocksEnding : floats;
    WireMessage nodes = fieldOf(
        {"DequantizeLinear", inputs, decoded, tiles.attributes, isStandard ? "" : kRuntimeDomain});
    if (reshapes) {
      WireMessage list = tensorHeader(ElementType::I64, Lengths{std::ssize(shape)});
      for (const std::int64_t length : shape) list.number(kInt64Data, length);
      initializers_.message(kInitializer, list.text(kName, weight_.name + kShapeEnding));
      nodes.append(fieldOf({"Reshape", {decoded, weight_.name + kShapeEnding}, floats}));
    }
    if (casts) {
      nodes.append(
          fieldOf({"Cast", {floats}, weight_.name, {{"to", static_cast<int>(ElementType::F16)}}}));
    }
    copy_.edits().prepend(place_.graph, nodes);
  }

  const OnnxOutline& outline_;
  const OnnxPlace& place_;
  const TensorInfo& weight_;
  const TensorResult& result_;
  ModelCopy& copy_;
  Needs& needs_;
  const Scheme& scheme_;
  Matrix matrix_;
  Matrix blocks_;
  int bits_;
  WireMessage initializers_;
};

class QuantizedGraph : public Arrangement {
 public:
  explicit QuantizedGraph(const Catalogue& model) : source_(model) {}

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    return assignWeight(source_, tensor, wanted);
  }

  std::string extension() const override { return ".onnx"; }

  bool isFolderAt(const std::filesystem::path& destination) const override {
    return !destination.empty() && !destination.has_filename();
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    // The keys, attributes and padding of a weight's arrays, and of each node that it changes.
    constexpr std::int64_t kPerWeight = 1024;
    constexpr std::int64_t kPerNode = 256;
    constexpr std::int64_t kPerTensor = 96;
    const OnnxOutline& outline = source_.outline();
    std::int64_t bytes = outline.file->size() + kPerWeight;
    for (std::size_t i = 0; i < outline.places.size(); ++i) {
      const auto& [info, values, planes] = outline.contents.tensors[i];
      const OnnxPlace& place = outline.places[i];
      bytes += place.isExternal ? kPerTensor : -std::min(values.size, place.message.size());
      if (info.shape.size() < 2) continue;
      bytes += kPerWeight + 16 * std::ssize(info.name);
      for (const OnnxNode* user : outline.usersOf(info.name))
        bytes += kPerNode + 2 * std::ssize(info.name + user->output);
    }
    return bytes;
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    const OnnxOutline& outline = source_.outline();
    ModelCopy copy(source_, input, isFolderAt(input.destination.path));
    Needs needs;
    for (const ResultPointer& result : input.results) {
      task.advance(0);
      if (!result->assignment.scheme) continue;
      WeightWriter(source_, input.model->tensors()[result->tensor], *result, copy, needs).run();
    }
    if (outline.irVersion < needs.irVersion)
      copy.edits().replace(outline.irVersionField,
                           WireMessage().number(kIrVersion, needs.irVersion));
    if (outline.irVersion < kConstantsIrVersion) dropConstantInputs(copy.edits());
    WireMessage imports;
    if (needs.runtimeDomain && !outline.opsets.contains(kRuntimeDomain))
      imports.message(kOpset,
                      WireMessage().text(kOpsetDomain, kRuntimeDomain).number(kOpsetVersion, 1));
    return std::move(copy).layOut(imports);
  }

 private:
  /// The first versions of ONNX list every initializer as an input, which now means another thing.
  void dropConstantInputs(WireEdits& edits) const {
    const OnnxOutline& outline = source_.outline();
    for (const OnnxPlace& place : outline.places) {
      for (auto [input, end] = outline.inputs.equal_range(place.value); input != end; ++input) {
        if (place.graph.contains(input->second.begin)) edits.replace(input->second, {});
      }
    }
  }

  Source source_;
};

std::string schemeRefusal(const Scheme& scheme) {
  if (!isPlainInteger(scheme) || (scheme.type->bits != 4 && scheme.type->bits != 8))
    return "it has only integers of 4 and 8 bits";
  if (scheme.grouping == Grouping::Block && std::ranges::count(kBlockSizes, scheme.blockSize) == 0)
    return "its blocks have 16, 32, 64, 128 or 256 weights";
  if (scheme.grouping == Grouping::Tensor && scheme.has(Flag::Asymmetric))
    return "zero points need blocks or rows";
  return {};
}

std::string graphRefusal(const Catalogue& model) {
  if (model.format == "ONNX") return {};
  return "has no ONNX graph to hold the weights; convert it to ONNX first, and open that file";
}

Arranged arrangeGraph(const std::shared_ptr<const Model>& source, Task& /*task*/) {
  std::vector<std::string> notices;
  const auto isQuantized = [](const TensorInfo& tensor) {
    return tensor.packed || tensor.dequantized;
  };
  if (const auto count = std::ranges::count_if(source->tensors(), isQuantized); count > 0) {
    notices.push_back("an export copies the graph's " + formatCount(count, "quantized tensor") +
                      " unchanged; to choose another scheme there, open the unquantized model");
  }
  return {contentsOf(source), std::make_shared<const QuantizedGraph>(source->catalogue()),
          std::move(notices)};
}

}  // namespace
}  // namespace onnx

Target onnxTarget() {
  return {.name = "onnx",
          .extension = ".onnx",
          .summary = "The source's ONNX graph, with weights of 4 or 8 bits",
          .runtimes = "ONNX Runtime",
          .candidates = {"int4", "int4:b64", "int4:b128", "uint4:b32", "uint4:b64", "uint4", "int8",
                         "int8:b128", "int8:row"},
          .refusal = onnx::schemeRefusal,
          .modelRefusal = onnx::graphRefusal,
          .arrange = onnx::arrangeGraph};
}

}  // namespace quantscope
