#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/quality/quality.h"

namespace quantscope {

/// What a model is scored on: the first `tokens` of a text, or a folder of pictures or of sound.
struct ScoredInput {
  static constexpr std::int64_t kLeastContext = 4;
  static constexpr std::int64_t kMostTokens = 1'000'000;

  std::filesystem::path path;  ///< Empty for the built-in text.
  std::int64_t tokens = 4096;  ///< Of a folder, the most files.
  std::int64_t context =
      0;  ///< The tokens in a chunk. Zero for 512, or less if the model needs it.
  /// Whether input that the calibration has seen gives a notice instead of an error. It is for a
  /// check that the user has not asked for.
  bool mayOverlap = false;
  /// The KvType to which the quantized model rounds its keys and values. Empty for none.
  std::string kvType;

  std::filesystem::path name() const { return path.empty() ? "the built-in text" : path; }
  bool operator==(const ScoredInput&) const = default;
};

struct Prediction {
  std::string text;  ///< Of a token or a class.
  double probability = 0;
};

/// A token of a text, or a whole picture or sentence.
struct Piece {
  std::string text;
  std::optional<double> divergence;  ///< Nothing where it is only context.
  /// What each model expected in its place, the likeliest first.
  std::vector<Prediction> originalTop;
  std::vector<Prediction> top;
};

/// Where the damage lies.
struct Damage {
  std::vector<std::vector<Piece>> passages;  ///< As many as hold the first 2,048 scores or so.
  /// The mean of ‖h − ĥ‖ / ‖h‖ for the hidden state h, after the embedding and after each layer.
  std::vector<double> stateErrors;
};

struct Evaluation {
  NetworkInfo network;
  Quality quality;
  std::int64_t run = 0;    ///< The tokens, pictures or recordings so far, scored or not,
  std::int64_t total = 0;  ///< and in all: fewer than asked for if the input ends.
  std::string arithmetic;  ///< "float32" or "float16".
  std::shared_ptr<const Damage> damage;  ///< Null unless it was asked for and has come.
  std::vector<std::string> notices;      ///< Such as files or tensors that are left out.

  bool isComplete() const { return run == total; }
};

/// Scores quantizations of a model. The runner computes the original's outputs once for an input.
class Evaluator {
 public:
  /// It sees the figure after each batch, and again when that batch's damage has come.
  using Sink = std::function<void(const Evaluation&)>;

  /// Reads the input. Throws FileError.
  Evaluator(Runner& runner, ScoredInput input, bool findsDamage = false);

  /// `results` has one for each tensor. Throws FileError, DeviceError or Cancelled.
  Evaluation operator()(const ModelPointer& model, std::span<const ResultPointer> results,
                        Quantizer& quantizer, Task& task, const Sink& partial = {}) const;

  /// Throws what the runner has against the input, and scores nothing.
  void check(const ModelPointer& model, Quantizer& quantizer, Task& task) const;

 private:
  Runner& runner_;
  ScoredInput input_;
  bool findsDamage_;
  std::shared_ptr<const nlohmann::json> source_;
};

}  // namespace quantscope
