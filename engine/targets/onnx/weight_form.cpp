#include "engine/targets/onnx/weight_form.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/analysis/assignment.h"
#include "engine/targets/folder/zero_point_arrays.h"
#include "engine/text.h"
#include "kernels/families/zero_points/zero_points.h"

namespace quantscope::onnx {
namespace {

bool isTaken(const OnnxOutline& outline, const std::string& value) {
  return outline.definitions.contains(value) || outline.inputs.contains(value) ||
         outline.users.contains(value);
}

bool isPlainProduct(const OnnxOutline& outline, const OnnxNode& node, const TensorInfo& weight) {
  const bool isGemm = node.operation == "Gemm" && !node.transposesA && !node.hasFactors &&
                      !isTaken(outline, node.output + kProductEnding);
  const bool hasInputsFirst = !isGemm || !node.transposesB;
  return (isGemm || node.operation == "MatMul") && node.input(1) == weight.name &&
         hasInputsFirst == weight.turn.has_value();
}

bool looksUpRows(const OnnxNode& node, const TensorInfo& weight) {
  return node.operation == "Gather" && node.integer("axis", 0) == 0 && !weight.turn &&
         node.input(0) == weight.name;
}

/// Why no scheme can replace a tensor, or nothing.
std::string obstacleOf(const Source& source, const TensorInfo& weight) {
  const OnnxOutline& outline = source.outline();
  const OnnxPlace* place = source.placeOf(weight);
  if (!place) return "it is already quantized";
  if (weight.type != DataType::F32 && weight.type != DataType::F16)
    return "ONNX Runtime decodes only to float32 and float16";
  if (weight.sourceShape().size() < 2) return "this format quantizes only matrices and filters";
  if (place->definition.empty()) return "it belongs to a function, or is sparse";
  if (outline.definitions.at(place->value) > 1) return "several graphs have a value of its name";
  if (outline.inputs.contains(weight.name) && outline.irVersion >= kConstantsIrVersion)
    return "it is also an input of the graph, which a caller may override";
  if (weight.turn && weight.sourceShape().size() > 2)
    return "it is stored inputs first, with more than two axes";
  for (const char* ending : {kCodesEnding, kScalesEnding, kZeroPointsEnding, kShapeEnding,
                             kBlocksEnding, kFloatsEnding}) {
    if (isTaken(outline, weight.name + ending))
      return "the graph already has a value " + inQuotes(weight.name + ending);
  }
  for (const OnnxNode* user : outline.usersOf(weight.name)) {
    if (!user->domain.empty() && user->domain != kRuntimeDomain &&
        !outline.functions.contains(user->operation)) {
      return fmt::format("the custom operator {} may need a constant", inQuotes(user->operation));
    }
  }
  return {};
}

}  // namespace

std::int64_t standardOpsetOf(const OnnxOutline& outline) {
  const auto found = outline.opsets.find("");
  return found == outline.opsets.end() ? 0 : found->second;
}

WeightForm formOf(const OnnxOutline& outline, const TensorInfo& weight, const Scheme& scheme) {
  const std::vector<const OnnxNode*> users = outline.usersOf(weight.name);
  if (scheme.grouping != Grouping::Block || weight.sourceShape().size() != 2 || users.empty() ||
      outline.outputs.contains(weight.name)) {
    return WeightForm::Dequantized;
  }
  bool isProduct = true;
  bool isTable = true;
  for (const OnnxNode* user : users) {
    if (!user->domain.empty() || std::ranges::count(user->inputs, weight.name) > 1)
      return WeightForm::Dequantized;
    isProduct &= isPlainProduct(outline, *user, weight);
    isTable &= looksUpRows(*user, weight);
  }
  if (isProduct) return WeightForm::Product;
  return isTable ? WeightForm::Table : WeightForm::Dequantized;
}

Assignment assignWeight(const Source& source, const TensorInfo& weight, const Scheme& wanted) {
  if (std::string reason = obstacleOf(source, weight); !reason.empty())
    return {.bytes = weight.storedBytes, .reason = std::move(reason)};  // It is copied as it is.

  const OnnxOutline& outline = source.outline();
  Scheme scheme = withoutFreeOffsets(wanted);
  const bool hasOtherType = scheme.type != wanted.type;
  const std::int64_t columns = matrixOf(scheme, weight.shape, weight.hasFiltersFirst()).columns;
  std::string misfit;
  if (scheme.grouping == Grouping::Block && columns % scheme.blockSize != 0) {
    misfit = fmt::format("blocks of {} do not divide rows of {}", scheme.blockSize, columns);
    const auto* const fitting =
        std::ranges::find_if(kBlockSizes, [&](int size) { return columns % size == 0; });
    if (fitting != std::end(kBlockSizes)) {
      scheme.blockSize = *fitting;
    } else {
      scheme = parseScheme("int8:row");
      scheme.set(Flag::Search, wanted.has(Flag::Search));
    }
  }

  const bool isDequantized = formOf(outline, weight, scheme) == WeightForm::Dequantized;
  if (isDequantized && weight.turn && scheme.grouping == Grouping::Block &&
      standardOpsetOf(outline) < kBlockOpset) {
    return asFallback(keptAssignment(weight, {}), wanted,
                      "MatMulNBits cannot replace all its uses, and blocks down its columns need "
                      "opset 21; a scale for each row would fit");
  }
  scheme.scale = weight.type == DataType::F16 && !isDequantized ? ScaleType::F16 : ScaleType::F32;
  Assignment assignment = assignScheme(weight, scheme);
  if (assignment.scheme && hasZeroPoints(scheme)) {
    // They are as wide as codes. ONNX Runtime's own operators fill up the last byte of each row.
    const std::int64_t blocks = Layout(scheme, assignment.matrix).blockCount();
    const std::int64_t streams = isDequantized ? 1 : assignment.matrix.rows;
    assignment.bytes += streams * ceilDiv(blocks / streams * scheme.type->bits, 8) - blocks;
  }
  if (!misfit.empty()) return asFallback(std::move(assignment), wanted, std::move(misfit));
  if (assignment.scheme && scheme != wanted)
    assignment.reason = hasOtherType ? kWholeZeroPoints : "the graph sets the type of the scales";
  return assignment;
}

}  // namespace quantscope::onnx
