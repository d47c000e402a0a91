#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/results.h"
#include "engine/model/contents.h"
#include "engine/task.h"

namespace quantscope {

class Output;
class Quantizer;

/// What a GGUF says of its origin, by key, such as general.license.
using Provenance = std::map<std::string, std::variant<std::string, std::uint32_t>>;

struct Destination {
  std::filesystem::path path;
  std::string format;    ///< Empty to go by the extension.
  bool replace = false;  ///< Whether an existing file may go. One of the model's own never does.
  bool strict = false;   ///< Whether to refuse if a tensor falls back to another scheme.
  std::int64_t shardBytes = std::int64_t{2} << 30;  ///< Of the tensors in one file of a folder.
  Provenance provenance;
};

/// An export whose every byte has its place, and that has only to be written.
struct ExportLayout {
  struct File {
    std::string name;  ///< Within the folder. Empty where the export is one file.
    std::int64_t bytes = 0;
    bool copied = false;  ///< From the model's folder.
  };

  std::vector<File> files;

  /// Advances the task by the readableBytes() of all tensors. The caller commits the output.
  std::function<void(Quantizer&, Output&, Task&)> write;
};

/// An analysed model that is to be exported. It outlives the ExportLayout made of it.
struct ExportInput {
  ModelPointer model;
  std::span<const ResultPointer> results;  ///< One for each tensor.
  std::filesystem::path subject;           ///< What a FileError names.
  Destination destination;                 ///< Its path is empty while none is chosen.
  OptionalScheme defaultScheme;            ///< The recipe's.
};

/// What a target knows about one model that is prepared for it.
class Arrangement : public AssignmentPolicy {
 public:
  void requireAccepted(const PreparedModel& model, const Recipe& recipe) const final;
  bool givesAllOneScheme(const PreparedModel& model) const final;
  Scheme usualScheme(const PreparedModel& model) const final;

  /// Whether a plan may mix this candidate of the target's with the others, and still load.
  virtual bool suitsPlans(const Scheme& /*scheme*/) const { return true; }

  /// Empty where the export is a folder.
  virtual std::string extension() const = 0;

  virtual bool isFolderAt(const std::filesystem::path& /*destination*/) const {
    return extension().empty();
  }

  /// Throws the FileError that no choice of schemes can avoid, so that it comes before the work.
  virtual void requireWritable(const std::filesystem::path& /*destination*/) const {}

  /// The runtimes that load this export. By default they are those of the target's row.
  virtual std::vector<std::string> runtimes(const ExportInput& input) const;

  /// Those of them that have not been run on such an export. Their loader's source was read.
  virtual std::vector<std::string> untriedRuntimes(const ExportInput& /*input*/) const {
    return {};
  }

  /// At least the size of the export less that of its tensors, whichever schemes they get.
  virtual std::int64_t mostOverhead(const PreparedModel& model) const = 0;

  /// Throws FileError or Cancelled.
  virtual ExportLayout layOut(const ExportInput& input, Task& task) const = 0;
};

/// Null where the target takes the model as it is.
const Arrangement* arrangementOf(const PreparedModel& prepared);

/// A model's tensors as a target stores them: transposed, converted, left out or added. They keep
/// the source's names, so that a recipe serves every target.
struct Arranged {
  Contents contents;
  std::shared_ptr<const Arrangement> arrangement;
  std::vector<std::string> notices;
};

/// One row of the target table: a kind of export, and the runtimes that load it.
struct Target {
  std::string_view name;       ///< For --format and --target.
  std::string_view extension;  ///< With its dot, if file names imply this target.
  std::string_view summary;
  std::string_view runtimes;  ///< As "vLLM, transformers". Empty for our own containers.

  /// Schemes that it accepts, for the planner to choose from. The first is the usual one.
  std::vector<std::string_view> candidates;

  /// Further ones, which are slow to measure, so that only a budget near their size gets them.
  std::vector<std::string_view> smallCandidates;

  /// Why it cannot hold a scheme, or nothing if it can.
  std::string (*refusal)(const Scheme& scheme) = [](const Scheme&) { return std::string(); };

  /// Why it cannot hold a model and the way round, or nothing if it may. This reads no file.
  std::string (*modelRefusal)(const Catalogue& model) = [](const Catalogue&) {
    return std::string();
  };

  /// Throws FileError. Null for our own containers, which take a model as it is and have `layOut`.
  Arranged (*arrange)(const std::shared_ptr<const Model>& source, Task& task) = nullptr;
  ExportLayout (*layOut)(const ExportInput& input, Task& task) = nullptr;

  /// All tensors share one scheme, biases and norms too, so a recipe's rules cannot differ from it.
  bool oneScheme = false;

  /// Its runtime's named mixtures, which imply this target, and the recipe of one for a model.
  std::span<const std::string_view> presets;
  Recipe (*presetRecipe)(std::string_view name, const PreparedModel& model) = nullptr;
  std::vector<std::string_view> rivalPresets;  ///< The usual ones, which plans are compared with.
};

std::span<const Target> targetTable();

/// In any letter case. Null if there is none.
const Target* targetNamed(std::string_view name);

/// The one of `presets` that `name` means, in any letter case, or nothing. As for llama-quantize,
/// Q4_K is short for Q4_K_M.
std::string_view presetAmong(std::span<const std::string_view> presets, std::string_view name);

/// The target that has this preset, in any letter case, or null.
const Target* targetOfPreset(std::string_view name);

/// The scheme to start with. `target` may be null.
Scheme usualSchemeOf(const Target* target);

/// The target that a file name implies, or null.
const Target* targetImpliedBy(const std::filesystem::path& path);

/// As "safetensors (.safetensors), bitsandbytes".
std::string listTargets();

/// `wanted` if the target accepts it, or else the most similar scheme that it does.
Scheme nearestAccepted(const Target& target, const Scheme& wanted);

/// Throws SchemeError, with the reason and the nearest scheme, unless the target accepts them all.
void requireAccepted(const Target& target, const Recipe& recipe);

}  // namespace quantscope
