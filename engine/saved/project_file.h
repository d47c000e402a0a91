#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/quality/evaluation.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/saved/recipe_json.h"

namespace quantscope {

inline constexpr std::string_view kProjectSuffix = ".quantscope";

/// What running the model gave under one recipe, rounded plainly. It has no Damage.
struct SavedFigure {
  std::string recipe;  ///< Its digestOf.
  Evaluation evaluation;

  bool operator==(const SavedFigure& other) const;
};

/// Where a setting's weights come from. With neither, they are rounded plainly.
struct WeightSource {
  std::filesystem::path file;     ///< Someone's quantization of the model.
  std::optional<Effort> refined;  ///< The RefinedStore, at this effort.

  bool isPlain() const { return file.empty() && !refined; }
  bool operator==(const WeightSource&) const = default;
};

/// All of a user's work on one model.
struct Project {
  static constexpr std::int64_t kMostBytes = 16 << 20;
  static constexpr std::size_t kMostFigures = 256;

  struct Work {
    std::filesystem::path model;  ///< As locationOf gives it.
    Setting setting;
    std::optional<Recipe> pinned;
    Effort effort = Effort::Normal;
    ScoredInput scored;
    std::string pages = "{}";  ///< What was chosen on the window's pages, as a JSON object.
    WeightSource pinnedWeights;

    bool operator==(const Work&) const = default;
  };

  /// What the window showed.
  struct View {
    std::string page;
    std::string tensor;
    bool refined = false;

    bool operator==(const View&) const = default;
  };

  struct Measured {
    std::string basis;  ///< Stands for the files as they were. See MeasuringBasis.
    std::vector<SavedFigure> figures;
    std::string pages = "{}";

    bool operator==(const Measured&) const = default;
  };

  Work work;
  View view;
  Measured measured;

  bool operator==(const Project&) const = default;
};

/// It goes by the name alone.
bool isProjectFile(const std::filesystem::path& path);

/// One spelling for all ways to a file or folder, from any working folder. A name on the Hugging
/// Face Hub stays as it is, and so does the empty path of the sample.
std::filesystem::path locationOf(const std::filesystem::path& path);

/// As 32 hexadecimal digits.
std::string digestOf(std::string_view text);
std::string digestOf(const Recipe& recipe);

/// A project's file, and what that held when it was last read or written. Members throw FileError.
class ProjectFile {
 public:
  explicit ProjectFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  /// The files that it names need not exist. No rule is marked as a preset's.
  Project read();

  /// Writes it whole or not at all. It refuses to replace what it has not seen.
  void write(const Project& project);

  /// Counts what `other` has seen there as seen.
  void alsoAccept(const ProjectFile& other) {
    seen_.insert(other.seen_.begin(), other.seen_.end());
  }

  /// As `write`, but over any file except `inputs`.
  void replaceWith(const Project& project, ProtectedFiles inputs);

 private:
  void store(const Project& project, bool replace, ProtectedFiles inputs);

  std::filesystem::path path_;
  std::set<std::string> seen_;  ///< Digests.
};

}  // namespace quantscope
