#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

class Model;

/// importance[j] = mean over tokens of x[j]², the diagonal of XᵀX, as llama-imatrix records it.
struct ImatrixEntry {
  std::string name;
  /// The mean square of each input, expert after expert. It is 1 for an expert that was not used.
  std::vector<float> importance;
  std::vector<double> tokens;  ///< For each expert. Empty in the legacy form.
  std::vector<float> fisher;   ///< As long as `importance` in a calibration file, and else empty.
};

/// Beyond this, sums of squared errors would overflow a float.
constexpr double kMostImportance = 1e30;

/// How the names of an entry's tensors end.
constexpr std::string_view kImatrixSums = ".in_sum2";
constexpr std::string_view kImatrixCounts = ".counts";

/// The metadata that holds a calibration file's version.
constexpr const char* kCalibrationKey = "quantscope.calibration";

/// Opens a file of tensors that `calibrate` may have written. Throws FileError if the
/// metadata under `versionKey` is of a version that this program does not know.
std::shared_ptr<const Model> openTensorFile(const std::filesystem::path& path,
                                            const std::string& versionKey);

bool probeLegacyImatrix(std::string_view head);

/// Reads llama.cpp's legacy form, or the tensors of its GGUF form from any container.
/// Throws FileError.
std::vector<ImatrixEntry> readImatrix(const std::filesystem::path& path);

/// Reads the entries of a calibration file, each of which has a Fisher diagonal. Throws FileError.
std::vector<ImatrixEntry> readCalibration(const std::filesystem::path& path);

}  // namespace quantscope
