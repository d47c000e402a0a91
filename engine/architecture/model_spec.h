#pragma once

#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/architecture/model_config.h"
#include "engine/architecture/place.h"
#include "engine/model/contents.h"

namespace quantscope {

struct Family;

/// The kind of module that holds a tensor.
enum class ModuleKind {
  Linear,  ///< The weight of a linear layer, or of GPT-2's Conv1D.
  Table,   ///< Rows that are looked up.
  Other
};

/// What one tensor is to its model.
struct TensorSpec {
  Place place;
  ModuleKind kind = ModuleKind::Other;
  /// Whether the checkpoint stores its matrices as [inputs, outputs], as GPT-2's Conv1D does.
  bool inputsFirst = false;
  /// Of a part whose layers are named like the decoder's, such as a vision tower.
  bool besideDecoder = false;
  /// Why no quantized folder may hold it quantized. Empty for a linear layer that may be.
  std::string_view whyFloat;
  /// A linear layer of a subclass, or one whose weight other code reads.
  bool irregular = false;
};

/// What a model is, worked out once when it is opened. The prepared model shares it.
class ModelSpec {
 public:
  /// Knows no model, and so goes by each name alone.
  ModelSpec();

  /// Reads the config.json beside the weights, if their format may have one.
  explicit ModelSpec(const Contents& contents);

  /// Null if there is none. Throws the FileError of a damaged one, which only some work needs.
  const ModelConfig* config() const;

  /// Whether its family is unknown, so that the tensors' roles are guessed.
  bool isGuessed() const;

  TensorSpec of(std::string_view tensor) const;

  /// The tensor that gives the logits: the head, or where none is stored the embedding that is tied
  /// to it. Empty if there is neither.
  const std::string& head() const { return head_; }

  /// The same among the tensors of a prepared model, in any order. Of several embeddings, it is one
  /// that was seen to get inputs, then the decoder's, and an encoder's last.
  std::optional<std::size_t> headAmong(std::span<const TensorInfo* const> tensors,
                                       const std::vector<bool>& gotInputs = {}) const;

  /// The output heads that its code may have, whether the checkpoint holds them or ties them.
  std::vector<std::string_view> headModules() const;

  bool hasConv1dLayers() const { return conv1d_; }

  /// Whether transformers needs the linear layers' weights as floats before the model first runs.
  bool loadsPlainWeights() const { return loadsPlainWeights_; }

  /// Why transformers loads no quantized folder of it, or nothing.
  std::string_view obstacle() const;

  /// As Family::convertsWeights, for any part of the model.
  bool convertsWeights() const;

  /// What torch.compile, PEFT or a data-parallel wrapper put before every name, as "_orig_mod.".
  const std::string& wrapperPrefix() const { return wrapperPrefix_; }

  /// A tensor's name without that prefix, and without what wrappers of single layers put in it.
  std::string unwrapped(std::string_view tensor) const;

  /// What transformers calls a module of the checkpoint. One that it splits has several names.
  std::vector<std::string> loadedNamesOf(std::string_view module) const;

  /// As the free ggufNameOf, but with what the rest of the model tells.
  std::optional<std::string> ggufNameOf(std::string_view tensor) const;

 private:
  /// A model within the model, such as a vision tower, with a family of its own.
  struct Part {
    const Family* family;
    std::string_view modules;  ///< Patterns for the paths within it. Empty for the language model.
  };

  void findParts();
  void describe(const Contents& contents);
  std::vector<const Family*> familiesOf(std::string_view module) const;
  void applyFamilies(std::string_view module, TensorSpec& tensor) const;

  std::optional<ModelConfig> config_;
  std::exception_ptr configError_;
  const Family* family_;
  std::vector<Part> parts_;
  std::map<std::string, TensorSpec, std::less<>> tensors_;
  std::string head_;
  std::string wrapperPrefix_;
  bool conv1d_ = false;
  bool loadsPlainWeights_ = false;
  bool normsAroundFeedForward_ = false;
};

const ModelSpec& specOf(const Catalogue& model);
const ModelSpec& specOf(const Contents& contents);

/// `contents` with its ModelSpec.
Contents withSpec(Contents contents);

}  // namespace quantscope
