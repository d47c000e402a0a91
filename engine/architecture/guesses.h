#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/architecture/model_spec.h"

/// What names and shapes suggest. It is all that is known of a family that has no row, and what a
/// row corrects.
namespace quantscope {

/// From the name alone, for a tensor that may be of any shape.
TensorSpec guessByName(std::string_view tensor);

/// Guesses from a tensor's name and shape, and from the tensors around it.
class Guesser {
 public:
  /// Keeps references to `contents`. `conv1d` is what its family says.
  Guesser(const Contents& contents, bool conv1d);

  TensorSpec guess(const TensorInfo& tensor) const;

  bool hasConv1dLayers() const { return conv1d_; }

 private:
  const TensorInfo* find(std::string_view owner, std::string_view leaf) const;
  bool routes(const TensorInfo& matrix) const;
  bool stacksInputsFirst(const TensorInfo& stack) const;

  std::map<std::string_view, const TensorInfo*> byModule_;
  std::map<std::string_view, std::int64_t> expertsByOwner_;
  bool conv1d_;
};

/// What torch.compile, PEFT or a data-parallel wrapper put before every name.
std::string wrapperPrefixOf(const Contents& contents);

}  // namespace quantscope
