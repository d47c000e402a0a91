#include "engine/readers/onnx/onnx_flow.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string_view>

namespace quantscope {
namespace {

using AxisList = std::vector<std::int64_t>;

/// These give their first input again, in another type at most.
constexpr std::string_view kPassThroughs[] = {"Identity", "Cast", "CastLike", "QuantizeLinear",
                                              "DequantizeLinear"};

/// These multiply their first two inputs. All but the first two are ONNX Runtime's fusions.
constexpr std::string_view kProducts[] = {"MatMul",          "Gemm",           "FusedMatMul",
                                          "TransposeMatMul", "FusedGemm",      "GemmFastGelu",
                                          "Attention",       "PackedAttention"};

/// Of the axes of a node's input. Empty where the node does not tell.
std::vector<AxisRole> rolesAt(const OnnxNode& node, std::size_t position, std::size_t rank) {
  if (position > 1 || node.callerDecides) return {};
  if (node.operation == "Einsum") return einsumRoles(node.equation, static_cast<int>(position));
  const bool isTable = node.operation == "Gather" && position == 0;
  if (!isTable && std::ranges::count(kProducts, node.operation) == 0) return {};
  std::vector<AxisRole> roles(rank - 2, AxisRole::Stack);
  roles.insert(roles.end(), {AxisRole::Output, AxisRole::Input});
  if (position == 0 ? node.transposesA : !node.transposesB) {
    std::swap(roles[rank - 2], roles[rank - 1]);
  }
  return roles;
}

/// `axes` after a Transpose node, or none if that does not fit them.
AxisList afterTranspose(const OnnxNode& node, const AxisList& axes) {
  if (node.callerDecides) return {};
  if (node.permutation.empty()) return {axes.rbegin(), axes.rend()};
  if (!std::ranges::is_permutation(node.permutation, axes)) return {};
  AxisList result;
  for (const std::int64_t axis : node.permutation) result.push_back(axes[axis]);
  return result;
}

}  // namespace

void labelByNode(const OnnxNode& node, TensorInfo& weight) {
  const bool isNumbered = weight.name.starts_with("onnx::") || weight.name.starts_with("val_") ||
                          weight.name.find_first_not_of("0123456789") == std::string::npos;
  if (!isNumbered || node.name.empty() || weight.shape.size() < 2) return;
  for (const char* kind : {"MatMul", "Gemm", "Conv", "Einsum", "LSTM", "GRU", "RNN"}) {
    if (node.operation.find(kind) != std::string::npos) weight.label = {node.name, kind, "weight"};
  }
}

void OnnxFlow::addNode(const std::string& scope, OnnxNode node) {
  for (std::size_t position = 0; position < node.inputs.size(); ++position) {
    uses_.emplace(Value{scope, std::move(node.inputs[position])}, Use{nodes_.size(), position});
  }
  node.inputs = {};
  nodes_.push_back(std::move(node));
}

void OnnxFlow::addFunction(const std::string& name, std::vector<std::string> parameters) {
  functions_[name] = std::move(parameters);
}

std::optional<Turn> OnnxFlow::turnOf(const std::string& scope, const std::string& value,
                                     const std::vector<std::int64_t>& shape) {
  if (shape.size() < 2) return std::nullopt;
  AxisList stored(shape.size());
  std::iota(stored.begin(), stored.end(), 0);

  // Each value that holds the weight, with the weight's axis at each of its own.
  std::vector<std::pair<Value, AxisList>> open{{{scope, value}, stored}};
  std::set<std::pair<Value, AxisList>> seen;
  std::set<std::vector<AxisRole>> assignments;
  while (!open.empty()) {
    const auto [holder, axes] = std::move(open.back());
    open.pop_back();
    if (axes.empty() || !seen.emplace(holder, axes).second) continue;
    for (auto [use, end] = uses_.equal_range(holder); use != end; ++use) {
      if (--stepsLeft_ < 0) return std::nullopt;
      const OnnxNode& node = nodes_[use->second.node];
      const std::size_t position = use->second.position;
      const auto function = functions_.find(node.operation);
      const std::vector<AxisRole> roles = rolesAt(node, position, axes.size());
      if (roles.size() == axes.size()) {
        std::vector<AxisRole> assignment(roles.size());
        for (std::size_t i = 0; i < axes.size(); ++i) assignment[axes[i]] = roles[i];
        assignments.insert(std::move(assignment));
      } else if (position == 0 && node.operation == "Transpose") {
        open.emplace_back(Value{holder.first, node.output}, afterTranspose(node, axes));
      } else if (position == 0 && std::ranges::count(kPassThroughs, node.operation) > 0) {
        open.emplace_back(Value{holder.first, node.output}, axes);
      } else if (function != functions_.end() && position < function->second.size()) {
        open.emplace_back(Value{function->first, function->second[position]}, axes);
      }
    }
  }
  return assignments.size() == 1 ? turnByRoles(shape, *assignments.begin()) : std::nullopt;
}

}  // namespace quantscope
