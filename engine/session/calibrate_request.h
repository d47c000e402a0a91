#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/runner/runner.h"
#include "engine/session/requests.h"

namespace quantscope {

/// What a model is calibrated on.
struct CalibrationInput {
  static constexpr std::int64_t kGpuTokens = 131'072;
  static constexpr std::int64_t kCpuTokens = 4096;

  /// Text, Markdown, JSON or JSON Lines, or a folder of pictures or of sound. Empty for text that
  /// the model writes itself.
  std::filesystem::path path;
  std::int64_t tokens = 0;  ///< Zero for one of the above, by the device. Of a folder, the files.
  std::int64_t context =
      0;  ///< The tokens in a chunk. Zero for 512, or less if the model needs it.

  std::uint32_t seed = 0;  ///< Of the model's own text, and of the labels that are drawn.
  /// Nothing for bfloat16 on a GPU that has it, and else float32.
  std::optional<DataType> arithmetic;

  // For an encoder-decoder.
  std::filesystem::path answers;  ///< What it should write for each line of the text.
  std::string sourceLanguage;
  std::string targetLanguage;
};

/// What can be saved beside a calibration. An empty path saves nothing.
struct CalibrationExtras {
  std::filesystem::path imatrix;  ///< In llama.cpp's GGUF form.
  std::filesystem::path activations;
  std::filesystem::path keysValues;
  std::int64_t sampleTokens = 1024;  ///< Of the last two.
};

struct CalibrationResult {
  std::filesystem::path path;
  NetworkInfo network;
  std::int64_t tokens = 0;   ///< Or pictures or recordings: what has run.
  std::int64_t tensors = 0;  ///< That have an entry.
  std::string arithmetic;    ///< As "bfloat16".
  std::vector<std::string> notices;

  /// As "4,096 tokens" or "32 pictures".
  std::string amount() const;
};

/// Whether `calibration` is a calibration that was made with these very weights, as far as samples
/// of each tensor tell.
bool isCalibrationOf(const PreparedModel& model, const std::filesystem::path& calibration);

/// Runs the model forward and backward with its own weights, and writes a calibration file.
struct CalibrateRequest {
  RequestInputs inputs;  ///< The model may have any target and calibration.
  CalibrationInput input;
  Destination destination;  ///< Its `replace` holds for the extras too.
  RunnerOptions runner;
  CalibrationExtras extras;

  CalibrationResult operator()(Quantizer& quantizer, Task& task) const;

  /// The same in a process that goes on to other work, which saves starting another.
  CalibrationResult runOn(Runner& process, Quantizer& quantizer, Task& task) const;
};

/// Saves the importance in a calibration file for llama-quantize. It needs no runner. Gives what
/// the user should know.
struct SaveImatrixRequest {
  RequestInputs inputs;
  std::filesystem::path calibration;
  Destination destination;

  std::vector<std::string> operator()(Task& task) const;
};

}  // namespace quantscope
