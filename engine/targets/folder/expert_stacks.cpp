#include "engine/targets/folder/expert_stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/architecture/model_spec.h"
#include "engine/io/limits.h"
#include "engine/io/views.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

/// How the names of a layer's two stacks end.
struct StackNames {
  std::string_view gateAndUp;
  std::string_view down;
};

constexpr StackNames kStackNames[] = {{".experts.gate_up_proj", ".experts.down_proj"},
                                      {".input_linear.weight", ".output_linear.weight"}};

/// [experts, outputs, inputs], or [experts, outputs] for biases.
const std::vector<std::int64_t>& turnedShapeOf(const TensorInfo& stack) {
  return stack.turn ? stack.turn->shape : stack.shape;
}

class StackCutter {
 public:
  StackCutter(const Model& model, const ExpertForm& form) : model_(model), form_(form) {}

  /// `layer` is what comes before the names' ends.
  void addLayer(const std::string& layer, const StackNames& names, ExpertStacks& stacks) {
    const TensorInfo* both = find(layer + std::string(names.gateAndUp));
    const TensorInfo* down = find(layer + std::string(names.down));
    if (both == nullptr || down == nullptr || both->shape.size() != 3) return;
    const std::vector<std::int64_t>& wide = turnedShapeOf(*both);
    if (wide[1] % 2 != 0 || turnedShapeOf(*down) != std::vector{wide[0], wide[2], wide[1] / 2})
      return;
    experts_ += wide[0];
    if (experts_ > limits::kTensors) return;

    const std::string module =
        fmt::format("{}.{}", specOf(model_.catalogue()).unwrapped(layer), form_.module);
    const auto add = [&](const TensorInfo& stack, const std::vector<const char*>& projections) {
      stacks.pieces[stack.name] = cut(stack, module, projections, "weight");
      const TensorInfo* biases = find(stack.name + "_bias");
      const std::vector<std::int64_t>& shape = turnedShapeOf(stack);
      if (biases != nullptr && biases->shape == std::vector{shape[0], shape[1]})
        stacks.pieces[biases->name] = cut(*biases, module, projections, "bias");
    };
    add(*both, {"gate_proj", "up_proj"});
    add(*down, {"down_proj"});
  }

 private:
  /// Null unless it has weights.
  const TensorInfo* find(const std::string& name) const {
    const std::optional<std::size_t> index = model_.find(name);
    if (!index) return nullptr;
    const TensorInfo& tensor = model_.tensors()[*index];
    return isFloating(tensor.type) && tensor.elements() > 0 ? &tensor : nullptr;
  }

  std::vector<ExpertPiece> cut(const TensorInfo& stack, const std::string& module,
                               const std::vector<const char*>& projections,
                               const char* leaf) const {
    const std::int64_t parts = std::ssize(projections);
    std::vector<std::int64_t> shape = turnedShapeOf(stack);
    const std::int64_t experts = shape[0];
    shape[1] /= parts;
    const std::int64_t turns = form_.interleaves && parts > 1 ? shape[1] : 1;  // In each expert.
    const std::int64_t slices = experts * turns * parts;

    std::vector<ExpertPiece> pieces;
    for (std::int64_t part = 0; part < parts; ++part) {
      const std::string end = fmt::format("{}.{}", projections[part], leaf);
      if (form_.pieces == ExpertForm::Pieces::Stacks) {
        pieces.push_back(
            {fmt::format("{}.{}", module, end), shape, slices, part, parts, experts * turns});
        continue;
      }
      for (std::int64_t expert = 0; expert < experts; ++expert) {
        pieces.push_back({fmt::format("{}.{}.{}", module, expert, end),
                          {shape.begin() + 1, shape.end()},
                          slices,
                          expert * turns * parts + part,
                          parts,
                          turns});
      }
    }
    return pieces;
  }

  const Model& model_;
  const ExpertForm& form_;
  std::int64_t experts_ = 0;
};

}  // namespace

Extent ExpertPiece::shareOf(const Extent& whole) const {
  const std::int64_t bytes = whole.size / slices;
  return rowMajor(whole, {1, first * bytes, {count, bytes}, {step * bytes, 1}}).value();
}

bool ExpertPiece::canBeCutFrom(const Scheme& scheme) const {
  const std::int64_t columns = shape.back();
  const std::int64_t rows = TensorInfo{.shape = shape}.elements() / columns / count;
  if (isTrellis(scheme)) return rows % trellis::kRotation == 0;
  const auto layoutOfRows = [&](std::int64_t length) {
    return Layout(scheme, matrixOf(scheme, std::vector{length, columns}, true));
  };
  const Layout slice = layoutOfRows(rows);
  const Layout stack = layoutOfRows(rows * slices);
  if (scheme.grouping == Grouping::Tile && rows % kTileSize != 0) return false;
  return std::ranges::equal(slice.planes(), stack.planes(),
                            [&](const Plane& own, const Plane& all) {
                              return all.tensorWide || own.bytes * slices == all.bytes;
                            });
}

std::vector<Extent> ExpertPiece::planesOf(const Layout& stack,
                                          std::span<const Extent> planes) const {
  std::vector<Extent> own;
  for (const Plane& plane : stack.planes()) {
    const Extent& whole = planes[own.size()];
    ExpertPiece share = *this;
    if (plane.name == "trellis") {  // It has the tiles of all rows for each 16 inputs in turn.
      share.count = trellis::paddedOf(stack.matrix()).columns / trellis::kSide;
      share.step = slices;
      share.slices *= share.count;
    }
    own.push_back(plane.tensorWide ? whole : share.shareOf(whole));
  }
  return own;
}

std::span<const ExpertPiece> ExpertStacks::piecesOf(const TensorInfo& tensor,
                                                    bool isQuantized) const {
  const auto found = pieces.find(tensor.name);
  if (found == pieces.end() || !(isQuantized || cutsKept)) return {};
  return found->second;
}

ExpertStacks expertStacksOf(const Model& model, std::span<const ExpertForm> forms) {
  const ModelConfig* config = specOf(model.catalogue()).config();
  if (config == nullptr) return {};
  const auto form = std::ranges::find_if(forms, [&](const ExpertForm& any) {
    return std::ranges::count(partsOf(any.modelTypes, " "), config->modelType) > 0;
  });
  if (form == forms.end()) return {};

  ExpertStacks stacks{.cutsKept = form->cutsKept};
  StackCutter cutter(model, *form);
  for (const TensorInfo& tensor : model.tensors()) {
    for (const StackNames& names : kStackNames) {
      if (!tensor.name.ends_with(names.down)) continue;
      cutter.addLayer(tensor.name.substr(0, tensor.name.size() - names.down.size()), names, stacks);
    }
  }
  return stacks;
}

std::string expertsModuleOf(std::string_view stack) {
  for (const StackNames& names : kStackNames) {
    for (const std::string_view end : {names.gateAndUp, names.down}) {
      if (stack.ends_with(end))
        return fmt::format("{}.experts", stack.substr(0, stack.size() - end.size()));
    }
  }
  return {};
}

}  // namespace quantscope
