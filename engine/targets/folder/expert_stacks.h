#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/contents.h"
#include "kernels/schemes/layout.h"

/// Some checkpoints hold a layer's routed experts in two stacks, of which one joins the gate and up
/// projections. Runtimes take them quantized only in smaller pieces. A stack is analysed and
/// calibrated whole, and is cut between its rows as it is written.
namespace quantscope {

/// A tensor of an export, made of some of the equal slices of a stack that has its inputs last.
struct ExpertPiece {
  std::string name;
  std::vector<std::int64_t> shape;
  std::int64_t slices = 1;  ///< Of the whole stack.
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 1;

  /// Its share of an array that has the same number of bytes for each slice.
  Extent shareOf(const Extent& whole) const;

  /// Whether the bytes of a stack that is quantized so can be cut into such pieces.
  bool canBeCutFrom(const Scheme& scheme) const;

  /// Its planes, from those of a stack that can.
  std::vector<Extent> planesOf(const Layout& stack, std::span<const Extent> planes) const;
};

/// How a format wants the experts of some families.
struct ExpertForm {
  enum class Pieces {
    Matrices,  ///< As "experts.3.up_proj.weight".
    Stacks     ///< As "switch_mlp.up_proj.weight".
  };

  std::string_view modelTypes;  ///< With spaces between them.
  Pieces pieces = Pieces::Matrices;
  bool cutsKept = false;  ///< Whether its runtime cannot load an unquantized stack either.
  std::string_view module = "experts";
  bool interleaves = false;  ///< Whether rows of the gate and up projections take turns.
};

struct ExpertStacks {
  /// By the name of a stack, or of its biases.
  std::map<std::string, std::vector<ExpertPiece>, std::less<>> pieces;
  bool cutsKept = false;

  /// Empty for a tensor that is written whole.
  std::span<const ExpertPiece> piecesOf(const TensorInfo& tensor, bool isQuantized) const;

  /// Whether it is a stack of weights that may be quantized.
  bool holds(const TensorInfo& tensor) const {
    return tensor.shape.size() == 3 && pieces.contains(tensor.name);
  }
};

/// Empty unless one of `forms` has the model's family.
ExpertStacks expertStacksOf(const Model& model, std::span<const ExpertForm> forms);

/// The module of the routed experts that a stack belongs to, as "model.layers.0.mlp.experts".
/// Empty for a name that is not a stack's.
std::string expertsModuleOf(std::string_view stack);

}  // namespace quantscope
