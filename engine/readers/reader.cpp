#include "engine/readers/reader.h"

#include <array>

#include "engine/errors.h"
#include "engine/readers/diagnosis.h"
#include "engine/readers/formats.h"

namespace quantscope {
namespace {

constexpr std::array kReaders{
    Reader{"safetensors", probeSafetensors, openSafetensors},
    Reader{"PyTorch", probeLegacyTorch, openLegacyTorch},
    Reader{"GGUF", probeGguf, openGguf},
    Reader{"NumPy, Keras and Uni-Quant archives", probeZip, openZip},
    Reader{"HDF5", probeHdf5, openHdf5},
    Reader{"ONNX", probeOnnx, openOnnx},
    Reader{"NumPy arrays", probeNpy, openNpy},
    Reader{"XGBoost", probeXgboost, openXgboost},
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
