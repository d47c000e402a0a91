#include "engine/readers/onnx/onnx_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/model/packed_words.h"
#include "engine/readers/quantized/foreign_planes.h"
#include "engine/readers/quantized/scaled_values.h"

namespace quantscope {
namespace {

using Dims = std::vector<std::int64_t>;

constexpr std::int64_t kLongestOnnxBlock = std::int64_t{1} << 16;

/// Zero points are read as the model opens to see if they are all in the middle, up to this many.
constexpr std::int64_t kMostZeroPointsSeen = std::int64_t{1} << 18;

/// (code − zero point) · scale, with a scale for each tile. Codes and zero points are unsigned and
/// take a byte each.
struct TiledCodes {
  Dims shape;
  Dims tile;
  int bits = 0;
  Extent codes;
  StoredTensor scales;
  std::optional<Extent> zeroPoints;  ///< Without any, zero is the middle code.
  std::optional<Extent> floatZeroPoints;

  std::int64_t tiles() const {
    std::int64_t count = 1;
    for (std::size_t i = 0; i < shape.size(); ++i) count *= ceilDiv(shape[i], tile[i]);
    return count;
  }
};

std::int64_t elementsIn(const Dims& shape) { return TensorInfo{.shape = shape}.elements(); }

Extent repeatedElement(const Extent& element, std::int64_t count) {
  return computed<char>(element.size * count, [one = element.text()](std::int64_t at, auto out) {
    for (char& byte : out) byte = one[at++ % std::ssize(one)];
  });
}

Extent repeatedByte(int byte, std::int64_t count) {
  return repeatedElement(inMemory(std::string(1, static_cast<char>(byte))), count);
}

Extent bytesAsFloats(const Extent& bytes) {
  return computed<float>(bytes.size, [bytes](std::int64_t first, auto out) {
    std::ranges::copy(elementsOf<std::uint8_t>(bytes, first, std::ssize(out)), out.begin());
  });
}

/// Zero unless it is of 4-bit or 8-bit integers.
int integerBitsOf(const TensorInfo& tensor) {
  if (tensor.type == DataType::I8 || tensor.type == DataType::U8) return 8;
  return tensor.typeName == "int4" || tensor.typeName == "uint4" ? 4 : 0;
}

bool isSignedInteger(const TensorInfo& tensor) { return tensor.typeName.starts_with("int"); }

Extent unsignedFieldsOf(const StoredTensor& tensor) {
  const int bits = integerBitsOf(tensor.info);
  const Extent fields = fieldsOfRows(tensor.values, {1, tensor.info.elements()}, bits);
  return isSignedInteger(tensor.info) ? withTopBitsFlipped(fields, bits) : fields;
}

TiledCodes transposedCodes(TiledCodes matrix) {
  const Matrix tiles{ceilDiv(matrix.shape[0], matrix.tile[0]),
                     ceilDiv(matrix.shape[1], matrix.tile[1])};
  matrix.codes = transposedElements(matrix.codes, 1, {matrix.shape[0], matrix.shape[1]});
  matrix.scales.values =
      transposedElements(matrix.scales.values, bytesOf(matrix.scales.info.type), tiles);
  if (matrix.zeroPoints) matrix.zeroPoints = transposedElements(*matrix.zeroPoints, 1, tiles);
  std::ranges::reverse(matrix.shape);
  std::ranges::reverse(matrix.tile);
  return matrix;
}

/// How many weights in a row share a scale, or zero if those that do are not neighbours.
std::int64_t runLengthOf(const TiledCodes& tiled) {
  std::int64_t length = 1;
  bool isWhole = true;
  for (std::size_t axis = tiled.shape.size(); axis-- > 0;) {
    if (!isWhole && tiled.tile[axis] > 1) return 0;
    if (length > 1 && tiled.shape[axis] % tiled.tile[axis] != 0) return 0;
    length *= tiled.tile[axis];
    isWhole &= tiled.tile[axis] == tiled.shape[axis];
  }
  return length;
}

bool isCentred(const TiledCodes& tiled) {
  if (!tiled.zeroPoints) return true;
  if (tiled.zeroPoints->size > kMostZeroPointsSeen) return false;
  const auto middle = static_cast<char>(1 << (tiled.bits - 1));
  return tiled.zeroPoints->text().find_first_not_of(middle) == std::string::npos;
}

/// As a weight of `shape` in one of our schemes, if any has its scales along such rows.
std::optional<StoredTensor> packedWeightOf(TiledCodes tiled, const Dims& shape) {
  const std::int64_t run = runLengthOf(tiled);
  if (run == 0 || tiled.floatZeroPoints) return std::nullopt;
  Matrix matrix = matrixOf(parseScheme("int8"), shape, true);
  const bool centred = isCentred(tiled);
  std::string grouping = run == matrix.columns ? "row" : fmt::format("b{}", run);
  if (run == matrix.size() && centred) {
    grouping = "tensor";
    matrix = {1, run};
  } else if (run == matrix.size()) {  // No scheme has one zero point for a whole tensor.
    grouping = "row";
    tiled.scales.values = repeatedElement(tiled.scales.values, matrix.rows);
    tiled.zeroPoints = repeatedElement(*tiled.zeroPoints, matrix.rows);
  } else if (tiled.shape.back() != matrix.columns &&
             (matrix.columns % run != 0 || tiled.shape.back() % tiled.tile.back() != 0)) {
    return std::nullopt;
  }
  std::map<std::string_view, Extent> planes{
      {"codes", streamsOfRows(tiled.codes, matrix.rows, tiled.bits)},
      {"scales", tiled.scales.values}};
  if (!centred) planes["zero_points"] = *tiled.zeroPoints;
  const DataType type = tiled.scales.info.type;
  std::optional<StoredTensor> weight =
      packedAs(fmt::format("{}{}:{}:{}", centred ? "int" : "uint", tiled.bits, grouping,
                           scaleOptionOf(type)),
               {.shape = {matrix.rows, matrix.columns}}, planes, type);
  if (weight) weight->info.shape = shape;
  return weight;
}

StoredTensor weightOf(const TiledCodes& tiled, const Dims& shape) {
  if (std::optional<StoredTensor> packed = packedWeightOf(tiled, shape)) return std::move(*packed);
  const Extent zeroPoints =
      tiled.zeroPoints.value_or(repeatedByte(1 << (tiled.bits - 1), tiled.tiles()));
  return {
      {.typeName = fmt::format("scaled int{}", tiled.bits), .shape = shape, .dequantized = true},
      scaledValues({.shape = tiled.shape,
                    .tile = tiled.tile,
                    .codes = bytesAsFloats(tiled.codes),
                    .scales = floatsOf(tiled.scales),
                    .zeroPoints = tiled.floatZeroPoints.value_or(bytesAsFloats(zeroPoints))})};
}

/// Of a matrix that the graph has as [inputs, outputs], from its codes as [outputs, inputs].
StoredTensor turnedWeightOf(const TiledCodes& tiled) {
  StoredTensor weight = weightOf(tiled, tiled.shape);
  weight.info.turn = transposition(Dims{tiled.shape[1], tiled.shape[0]});
  weight.info.turned = true;
  weight.info.rearranged = "transposed";
  return weight;
}

class WeightJoiner {
 public:
  explicit WeightJoiner(OnnxOutline& outline)
      : outline_(outline), stored_(outline.contents.tensors), spent_(stored_.size()) {
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      const OnnxPlace& place = outline.places[i];
      names_.insert(stored_[i].info.name);
      if (!place.definition.empty() && outline.definitions[place.value] == 1)
        indices_[place.value] = i;
    }
  }

  std::vector<StoredTensor> run() && {
    for (const OnnxNode& node : outline_.nodes) {
      if (node.operation == "MatMulNBits") joinProduct(node);
      if (node.operation == "GatherBlockQuantized") joinTable(node);
      if (node.operation == "DequantizeLinear") joinDequantized(node);
    }
    for (const auto& [value, index] : indices_) {
      if (value.ends_with(kCodesEnding)) joinByName(value);
    }
    for (std::size_t i = 0; i < stored_.size(); ++i) {
      if (!spent_[i]) joined_.push_back(std::move(stored_[i]));
    }
    return std::move(joined_);
  }

 private:
  static constexpr std::string_view kCodesEnding = "_quantized";

  /// The stored tensors that make one weight.
  struct Parts {
    const StoredTensor* codes = nullptr;
    const StoredTensor* scales = nullptr;
    const StoredTensor* zeroPoints = nullptr;
    const StoredTensor* shape = nullptr;
  };

  const StoredTensor* find(const std::string& value) const {
    const auto found = indices_.find(value);
    return found == indices_.end() ? nullptr : &stored_[found->second];
  }

  /// Nothing if one of them is computed as the model runs, or if the codes are joined already.
  std::optional<Parts> partsNamed(const std::string& codes, const std::string& scales,
                                  const std::string& zeroPoints) const {
    const Parts parts{find(codes), find(scales), zeroPoints.empty() ? nullptr : find(zeroPoints)};
    if (!parts.codes || !parts.scales || (!parts.zeroPoints && !zeroPoints.empty())) return {};
    const TensorInfo& info = parts.codes->info;
    if (spent_[parts.codes - stored_.data()] || integerBitsOf(info) == 0 || info.shape.size() < 2 ||
        info.elements() == 0 || scaleOptionOf(parts.scales->info.type).empty()) {
      return {};
    }
    return parts;
  }

  /// Codes and zero points as bit streams along each row, as ONNX Runtime's operators have them.
  static std::optional<TiledCodes> streamedCodes(const Parts& parts, Matrix matrix,
                                                 std::int64_t block, std::int64_t bits) {
    const std::int64_t bytes = parts.codes->values.size;
    if ((bits != 2 && bits != 4 && bits != 8) || block < 1 || block > kLongestOnnxBlock ||
        parts.codes->info.type != DataType::U8 || matrix.rows < 1 || bytes % matrix.rows != 0 ||
        matrix.columns < 1 || matrix.columns > bytes / matrix.rows * 8 / bits) {
      return {};
    }
    const auto width = static_cast<int>(bits);
    const Matrix blocks{matrix.rows, ceilDiv(matrix.columns, block)};
    if (parts.scales->info.elements() != blocks.size()) return {};
    TiledCodes tiled{{matrix.rows, matrix.columns},
                     {1, std::min(block, matrix.columns)},
                     width,
                     fieldsOfRows(parts.codes->values, matrix, width),
                     *parts.scales};
    if (!parts.zeroPoints) return tiled;
    const TensorInfo& zeros = parts.zeroPoints->info;
    if (isFloating(zeros.type) && zeros.elements() == blocks.size()) {
      tiled.floatZeroPoints = floatsOf(*parts.zeroPoints);
    } else if (zeros.type == DataType::U8 &&
               zeros.elements() == blocks.rows * ceilDiv(blocks.columns * bits, 8)) {
      tiled.zeroPoints = fieldsOfRows(parts.zeroPoints->values, blocks, width);
    } else {
      return {};
    }
    return tiled;
  }

  /// Codes of an integer type, with scales as DequantizeLinear has them.
  static std::optional<TiledCodes> typedCodes(const Parts& parts, std::int64_t axis,
                                              std::int64_t block) {
    const TensorInfo& codes = parts.codes->info;
    TiledCodes tiled{codes.shape, codes.shape, integerBitsOf(codes), unsignedFieldsOf(*parts.codes),
                     *parts.scales};
    const std::int64_t count = parts.scales->info.elements();
    if (count != 1) {
      if (axis < 0) axis += std::ssize(codes.shape);
      if (axis < 0 || axis >= std::ssize(codes.shape)) return {};
      if (block > 0) std::ranges::fill(tiled.tile, 1);
      tiled.tile[axis] = std::clamp<std::int64_t>(block, 1, codes.shape[axis]);
    }
    if (count != tiled.tiles()) return {};
    if (parts.zeroPoints) {
      const TensorInfo& zeros = parts.zeroPoints->info;
      if (zeros.typeName != codes.typeName || zeros.elements() != count) return {};
      tiled.zeroPoints = unsignedFieldsOf(*parts.zeroPoints);
    } else if (!isSignedInteger(codes)) {
      tiled.zeroPoints = repeatedByte(0, count);
    }
    return tiled;
  }

  void joinProduct(const OnnxNode& node) {
    const auto parts = partsNamed(node.input(1), node.input(2), node.input(3));
    if (!parts || !node.input(4).empty()) return;  // That is a g_idx.
    const auto tiled = streamedCodes(*parts, {node.integer("N", 0), node.integer("K", 0)},
                                     node.integer("block_size", 0), node.integer("bits", 4));
    if (tiled) add(*parts, turnedWeightOf(*tiled), &node);
  }

  void joinTable(const OnnxNode& node) {
    const auto parts = partsNamed(node.input(0), node.input(2), node.input(3));
    if (!parts) return;
    const TensorInfo& codes = parts->codes->info;
    const std::int64_t axis = node.integer("quantize_axis", 1);
    const std::int64_t block = node.integer("block_size", 128);
    const std::int64_t bits = node.integer("bits", 4);
    std::optional<TiledCodes> tiled;
    if (codes.type != DataType::U8) {
      tiled = typedCodes(*parts, axis, block);
    } else if (codes.shape.size() == 2 && (axis == 1 || axis == -1) && bits > 0) {
      tiled = streamedCodes(*parts, {codes.shape[0], codes.shape[1] * 8 / bits}, block, bits);
    }
    if (tiled) add(*parts, weightOf(*tiled, tiled->shape), &node);
  }

  void joinDequantized(const OnnxNode& node) {
    auto parts = partsNamed(node.input(0), node.input(1), node.input(2));
    if (!parts) return;
    const auto tiled = typedCodes(*parts, node.integer("axis", 1), node.integer("block_size", 0));
    if (!tiled) return;

    // Blocks within a convolution's filters are decoded as a matrix, and only then get their shape.
    const OnnxNode* last = &node;
    Dims shape = tiled->shape;
    if (const OnnxNode* next = onlyUserOf(node.output); next && next->operation == "Reshape") {
      if (const auto given = shapeIn(find(next->input(1)), elementsIn(shape))) {
        parts->shape = find(next->input(1));
        shape = *given;
        last = next;
      }
    }
    const std::optional<Turn> turn = outline_.flow.turnOf("", last->output, shape);
    const bool isMatrix = shape.size() == 2 && !parts->shape;
    StoredTensor weight =
        turn && isMatrix ? turnedWeightOf(transposedCodes(*tiled)) : weightOf(*tiled, shape);
    if (!weight.info.turned) weight.info.turn = turn;
    add(*parts, std::move(weight), onlyUserOf(last->output));
  }

  /// The integer operators leave the scaling to later nodes, so only names tell what goes together.
  void joinByName(const std::string& value) {
    const std::string stem = value.substr(0, value.size() - kCodesEnding.size());
    const auto parts = partsNamed(value, stem + "_scale", stem + "_zero_point");
    const OnnxNode* user = onlyUserOf(value);
    if (!parts || !user) return;
    const std::string& operation = user->operation;
    const bool isProduct = parts->codes->info.shape.size() == 2 && user->input(0) != value &&
                           (operation.starts_with("MatMulInteger") || operation == "QAttention" ||
                            operation == "QLinearMatMul" || operation == "DynamicQuantizeMatMul" ||
                            (operation == "QGemm" && !user->transposesB));
    const bool hasFilters = operation == "ConvInteger" || operation == "QLinearConv" ||
                            (operation == "QGemm" && user->transposesB);
    const bool isTable = operation == "Gather" && parts->scales->info.elements() == 1;
    if (!isProduct && !hasFilters && !isTable) return;
    const auto tiled = typedCodes(*parts, isProduct ? 1 : 0, 0);
    if (!tiled) return;
    add(*parts,
        isProduct ? turnedWeightOf(transposedCodes(*tiled)) : weightOf(*tiled, tiled->shape), user);
  }

  const OnnxNode* onlyUserOf(const std::string& value) const {
    const auto found = outline_.users.find(value);
    if (found == outline_.users.end() || found->second.size() != 1) return nullptr;
    return &outline_.nodes[found->second.front()];
  }

  /// The shape that a tensor lists, if that has `elements`.
  static std::optional<Dims> shapeIn(const StoredTensor* list, std::int64_t elements) {
    if (!list || list->info.type != DataType::I64) return {};
    const std::int64_t rank = list->info.elements();
    if (rank < 2 || rank > limits::kRank) return {};
    Dims shape = elementsOf<std::int64_t>(list->values, 0, rank);
    for (const std::int64_t length : shape) {
      if (length < 1 || elements % length != 0) return {};
      elements /= length;
    }
    return elements == 1 ? std::optional(std::move(shape)) : std::nullopt;
  }

  /// The weight's name before a quantizer added to it, unless that is another tensor's.
  std::string claimName(const std::string& codes) {
    for (const std::string_view ending :
         {"_Transposed_quantized", "_quantized", "_DQ_Q4", "_DQ_Q8", "_Q2", "_Q4", "_Q8"}) {
      if (!codes.ends_with(ending)) continue;
      const auto [name, isNew] = names_.insert(codes.substr(0, codes.size() - ending.size()));
      return isNew ? *name : codes;
    }
    return codes;
  }

  void add(const Parts& parts, StoredTensor weight, const OnnxNode* user) {
    weight.info.name = claimName(parts.codes->info.name);
    // The dynamic quantizer makes a MatMul of a Gemm, whose weight was [outputs, inputs].
    if (weight.info.turned &&
        parts.codes->info.name == weight.info.name + "_Transposed_quantized") {
      weight.info.turn.reset();
      weight.info.turned = false;
      weight.info.rearranged.clear();
    }
    if (user) labelByNode(*user, weight.info);
    weight.info.storedBytes = 0;
    for (const StoredTensor* part : {parts.codes, parts.scales, parts.zeroPoints, parts.shape}) {
      if (!part || spent_[part - stored_.data()]) continue;
      spent_[part - stored_.data()] = true;
      weight.info.storedBytes += part->info.storedBytes;
    }
    joined_.push_back(std::move(weight));
  }

  OnnxOutline& outline_;
  std::vector<StoredTensor>& stored_;
  std::vector<bool> spent_;
  std::map<std::string, std::size_t> indices_;  ///< Of the tensors that alone have their name.
  std::set<std::string> names_;
  std::vector<StoredTensor> joined_;
};

}  // namespace

Contents withJoinedWeights(OnnxOutline outline) {
  outline.contents.tensors = WeightJoiner(outline).run();
  return std::move(outline.contents);
}

Extent withRowLength(Extent bytes, std::int64_t rows, std::int64_t length) {
  const std::int64_t before = bytes.size / rows;
  if (before == length) return bytes;
  return computed<std::byte>(rows * length, [=](std::int64_t first, std::span<std::byte> out) {
    std::ranges::fill(out, std::byte{0});
    while (!out.empty()) {
      const std::int64_t column = first % length;
      const std::int64_t count = std::min(length - column, std::ssize(out));
      if (column < before)
        bytes.read(first / length * before + column, out.first(std::min(count, before - column)));
      first += count;
      out = out.subspan(count);
    }
  });
}

Extent streamsOfRows(Extent fields, std::int64_t rows, int bits) {
  if (bits == 8) return fields;
  const std::int64_t length = roundUp(fields.size / rows, 8 / bits);
  return streamOfFields(withRowLength(std::move(fields), rows, length), bits);
}

Extent fieldsOfRows(Extent streams, Matrix matrix, int bits) {
  if (bits != 8) streams = fieldsOfStream(streams, bits);
  return withRowLength(std::move(streams), matrix.rows, matrix.columns);
}

Extent withTopBitsFlipped(Extent fields, int bits) {
  const std::int64_t count = fields.size;
  const auto top = static_cast<std::byte>(1 << (bits - 1));
  return computed<std::byte>(
      count, [fields = std::move(fields), top](std::int64_t first, std::span<std::byte> out) {
        fields.read(first, out);
        for (std::byte& field : out) field ^= top;
      });
}

}  // namespace quantscope
