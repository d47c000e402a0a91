#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

/// A class of Keras layers whose weights we know.
struct KerasClass {
  enum class Kind { Dense, Convolution, Recurrent, Normalization, BatchNormalization, Embedding };

  std::string_view name;
  Kind kind;
  int gates = 0;  ///< Of a recurrent layer.
};

/// Takes the class's name, or a name that Keras derives from it, such as "conv2d_3". Null if the
/// class is not known.
const KerasClass* kerasClassOf(std::string_view name);

/// What decides the weights of one layer. A number that is absent or impossible is 0.
struct KerasLayer {
  std::string className;
  std::string name;
  const KerasClass* known = nullptr;
  bool nested = false;  ///< It belongs to a model within the model.

  bool hasBias = true;
  bool hasGamma = true;
  bool hasBeta = true;
  bool resetAfter = true;
  bool channelsFirst = false;
  std::int64_t outputs = 0;  ///< Its units, filters or embedding's length.
  std::int64_t vocabulary = 0;
  std::int64_t groups = 1;
  std::vector<std::int64_t> kernelSize;
  std::vector<std::int64_t> axes{-1};
  std::vector<std::int64_t> inputShape;
  std::string equation;  ///< Of an EinsumDense.
};

struct KerasWeight {
  std::string_view part;            ///< As "kernel".
  std::vector<std::int64_t> shape;  ///< An axis that the layer does not tell is 0.
};

/// In the order in which Keras keeps them. None for a class that is not known.
std::vector<KerasWeight> weightsOf(const KerasLayer& layer);

/// The layers in a model's JSON, with those of nested models in their place. Throws FileError.
std::vector<KerasLayer> parseKerasLayers(std::string_view json, const std::filesystem::path& file);

}  // namespace quantscope
