#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/targets/folder/module_patterns.h"
#include "engine/targets/folder/source_folder.h"
#include "engine/targets/target.h"

namespace quantscope {

/// Why transformers could not load any quantized folder of the model, or nothing.
std::string transformersRefusal(const Catalogue& model);

/// The same for a format that has no place for the Conv1D layers of GPT-2.
std::string linearLayersRefusal(const Catalogue& model);

/// What the quantized checkpoints of transformers have in common. They hold linear layers only,
/// and their config says which.
class QuantizedFolder : public Arrangement {
 public:
  explicit QuantizedFolder(SourceFolder source) : source_(std::move(source)) {}

  /// A stack of experts gets what `assignLayer` gives one of its matrices.
  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const final;

  std::string extension() const override { return {}; }
  void requireWritable(const std::filesystem::path& destination) const override;

  const SourceFolder& source() const { return source_; }
  const ModelSpec& spec() const { return specOf(source_.model->catalogue()); }
  std::vector<std::string> notices() const;

  /// As ModelSpec::of, but a stack that the format cuts counts as one expert's linear layer.
  TensorSpec layerOf(const TensorInfo& tensor) const;

  /// Whether it is the weight of a module, or stands for those that a stack is cut into.
  bool isLayerMatrix(const TensorInfo& tensor) const;

  /// Gives the two stacks of each layer one scheme, beside the sets that `contents` has.
  void fuseStacks(Contents& contents) const;

 protected:
  virtual Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const = 0;

  /// Every module that is or may be a linear layer, tied heads and routed experts among them.
  /// `groupOf` gives a scheme's group, from 1 on.
  std::vector<NamedModule> modulesOf(
      const ExportInput& input, const std::function<std::size_t(const Scheme&)>& groupOf) const;

  /// The changes that make the config declare `quantization`, which is JSON.
  ModelConfig::Changes declaring(const std::string& quantization) const;

  /// For the formats whose loaders cast scales to the type of the model.
  ScaleType modelScaleType() const;

  /// Throws FileError if no tensor is quantized.
  static void requireQuantized(const ExportInput& input);

 private:
  SourceFolder source_;
};

}  // namespace quantscope
