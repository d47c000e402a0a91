#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/targets/folder/source_folder.h"
#include "engine/targets/target.h"

/// The quantized checkpoints of transformers hold linear layers only. The loader finds those in the
/// model's code, and a writer has to tell them by their names and shapes.
namespace quantscope {

/// Why a runtime cannot load the tensor quantized, or nothing.
std::string_view whyNotLinear(const TensorInfo& tensor);

/// Whether the layers are GPT-2's Conv1D, which stores [inputs, outputs].
bool usesConv1d(const Catalogue& model);

/// "h.0.mlp.c_fc" for "h.0.mlp.c_fc.weight".
std::string moduleOf(const TensorInfo& weight);

/// A regular expression that matches just this text.
std::string patternFor(std::string_view text);

/// The modules that may be linear and are not quantized, a tied head among them.
std::vector<std::string> keptModules(const Analyzed& analyzed, const SourceFolder& source);

/// Why transformers could not load any export of the model, or nothing.
std::string transformersRefusal(const Catalogue& model);

/// What a quantized checkpoint's two targets have in common.
class QuantizedFolder : public Arrangement {
 public:
  explicit QuantizedFolder(SourceFolder source) : source_(std::move(source)) {}

  std::string extension() const override { return {}; }
  void requireWritable(const std::filesystem::path& destination) const override;

  const SourceFolder& source() const { return source_; }
  std::vector<std::string> notices() const;

 protected:
  /// The changes that make the config declare `quantization`, which is JSON.
  ModelConfig::Changes declaring(std::string quantization) const;

  /// Throws FileError if no tensor is quantized.
  static void requireQuantized(const Analyzed& analyzed);

 private:
  SourceFolder source_;
};

}  // namespace quantscope
