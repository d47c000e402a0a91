#include "engine/export/file_extensions.h"

#include <fmt/core.h>

#include <map>
#include <string>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kAnyFile = "a file";

/// What people and programs expect of a name. Empty where it may be anything.
std::string_view promiseOf(std::filesystem::path name) {
  static const std::map<std::string, std::string_view> kPromises = {
      {".safetensors", "a safetensors file"},
      {".h5", "an HDF5 file"},
      {".hdf5", "an HDF5 file"},
      {".gguf", "a GGUF file"},
      {".ggml", "a GGML file"},
      {".keras", "a Keras archive"},
      {".uniq", "a Uni-Quant archive"},
      {".json", "a JSON file"},
      {".ubj", "a UBJSON file"},
      {".onnx", "an ONNX file"},
      {".ort", "an ONNX Runtime file"},
      {".bin", kAnyFile},
      {".pt", "a PyTorch file"},
      {".pth", "a PyTorch file"},
      {".ckpt", "a PyTorch file"},
      {".pte", "an ExecuTorch file"},
      {".pkl", "a pickle"},
      {".npy", "a NumPy array"},
      {".npz", "a NumPy archive"},
      {".pb", "a TensorFlow graph"},
      {".tflite", "a LiteRT file"},
      {".msgpack", "a Flax file"},
      {".mlmodel", "a Core ML model"},
      {".mlpackage", "a Core ML package"},
      {".engine", "a TensorRT engine"},
      {".zip", "a ZIP archive"},
      {".tar", "a tar archive"},
      {".gz", "a gzip file"},
      {".csv", "a table"},
      {".html", "a web page"}};
  if (!name.has_filename()) name = name.parent_path();
  const auto found = kPromises.find(lowerCased(name.extension().string()));
  return found == kPromises.end() ? std::string_view() : found->second;
}

bool isXgboostDocument(std::string_view promise) {
  return promise == promiseOf("a.json") || promise == promiseOf("a.ubj");
}

}  // namespace

void requireFittingName(const std::filesystem::path& path, std::string_view format,
                        std::string_view written) {
  const std::string_view promised = promiseOf(path);
  const std::string_view actual = promiseOf(fmt::format("a{}", written));
  // An XGBoost model is written in whichever of the two its name asks for.
  if (promised.empty() || promised == actual || (promised == kAnyFile && !written.empty()) ||
      (isXgboostDocument(promised) && isXgboostDocument(actual))) {
    return;
  }
  throw FileError(
      path, fmt::format("is named like {}, but {} writes {} for this model; {}", promised, format,
                        written.empty() ? "a folder of safetensors" : actual,
                        written.empty() ? "leave the extension out"
                                        : fmt::format("end the name in {}", written)));
}

}  // namespace quantscope
