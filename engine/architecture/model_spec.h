#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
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

  /// A row without facts if the family is unknown. The tensors' roles are then guessed.
  const Family& family() const { return *family_; }
  bool isGuessed() const;

  TensorSpec of(std::string_view tensor) const;

  /// The tensor that gives the logits: the head, or where none is stored the embedding that is tied
  /// to it. Empty if there is neither.
  const std::string& head() const { return head_; }

  /// What torch.compile or a data-parallel wrapper put before every name, as "_orig_mod.".
  const std::string& wrapperPrefix() const { return wrapperPrefix_; }

 private:
  std::optional<ModelConfig> config_;
  std::exception_ptr configError_;
  const Family* family_;
  std::unordered_map<std::string, TensorSpec> tensors_;
  std::string head_;
  std::string wrapperPrefix_;
};

const ModelSpec& specOf(const Catalogue& model);
const ModelSpec& specOf(const Contents& contents);

/// `contents` with its ModelSpec.
Contents withSpec(Contents contents);

}  // namespace quantscope
