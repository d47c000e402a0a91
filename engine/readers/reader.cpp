#include "engine/readers/reader.h"

#include <array>

#include "engine/errors.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/gguf/gguf_reader.h"
#include "engine/readers/hdf5/hdf5_reader.h"
#include "engine/readers/numpy/numpy_reader.h"
#include "engine/readers/onnx/onnx_reader.h"
#include "engine/readers/pytorch/pytorch_reader.h"
#include "engine/readers/safetensors_reader.h"
#include "engine/readers/xgboost/xgboost_reader.h"
#include "engine/readers/zip/zip_reader.h"

namespace quantscope {
namespace {

constexpr auto kSafetensorsExtensions = std::to_array<std::string_view>({".safetensors"});
constexpr auto kGgufExtensions = std::to_array<std::string_view>({".gguf"});
constexpr auto kHdf5Extensions = std::to_array<std::string_view>({".h5", ".hdf5"});
constexpr auto kTorchExtensions = std::to_array<std::string_view>({".bin", ".pt", ".pth", ".ckpt"});
constexpr auto kOnnxExtensions = std::to_array<std::string_view>({".onnx"});
constexpr auto kNpyExtensions = std::to_array<std::string_view>({".npy"});
constexpr auto kZipExtensions = std::to_array<std::string_view>({".keras", ".uniq", ".npz"});
// Not ".json": every configuration beside a model has that too.
constexpr auto kXgboostExtensions = std::to_array<std::string_view>({".ubj"});

constexpr std::array kReaders{
    Reader{"safetensors", kSafetensorsExtensions, probeSafetensors, openSafetensors},
    Reader{"PyTorch", kTorchExtensions, probeLegacyTorch, openLegacyTorch},
    Reader{"GGUF", kGgufExtensions, probeGguf, openGguf},
    Reader{"NumPy, Keras and Uni-Quant archives", kZipExtensions, probeZip, openZip},
    Reader{"HDF5", kHdf5Extensions, probeHdf5, openHdf5},
    Reader{"ONNX", kOnnxExtensions, probeOnnx, openOnnx},
    Reader{"NumPy arrays", kNpyExtensions, probeNpy, openNpy},
    Reader{"XGBoost", kXgboostExtensions, probeXgboost, openXgboost},
};

}  // namespace

std::span<const Reader> readers() { return kReaders; }

const Reader* readerFor(std::string_view head) {
  for (const Reader& reader : kReaders) {
    if (reader.probe(head)) return &reader;
  }
  return nullptr;
}

Contents readWeightFile(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string head = file->peek(0, kProbeBytes);
  const Reader* reader = readerFor(head);
  if (reader == nullptr) throw FileError(path, diagnose(head));
  return reader->open(file);
}

}  // namespace quantscope
