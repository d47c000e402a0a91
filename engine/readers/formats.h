#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/model/contents.h"

/// The `probe` and `open` of each file format, as Reader describes them.
namespace quantscope {

class ZipArchive;

/// A file is a little-endian u64 N, N bytes of JSON with each tensor's dtype, shape and
/// data_offsets, and then the data (the README of huggingface/safetensors).
bool probeSafetensors(std::string_view head);
Contents openSafetensors(const std::shared_ptr<const InputFile>& file);

/// Any part of a split file gives the whole model.
bool probeGguf(std::string_view head);
Contents openGguf(const std::shared_ptr<const InputFile>& file);

/// Any format that is a zip archive, told by its members.
bool probeZip(std::string_view head);
Contents openZip(const std::shared_ptr<const InputFile>& file);

/// A zip of data.pkl, whose persistent ids name storages, and data/KEY with the bytes of each, as
/// torch.save has written since PyTorch 1.6 (torch/serialization.py). TorchScript archives too.
bool probeTorchArchive(const ZipArchive& archive);
Contents openTorchArchive(const ZipArchive& archive);

/// PyTorch's older form: five pickles, then the storages.
bool probeLegacyTorch(std::string_view head);
Contents openLegacyTorch(const std::shared_ptr<const InputFile>& file);

/// An .npy file is a magic string, a version, a header's length, the header and the elements. An
/// .npz file is a zip of these (numpy.lib.format).
bool probeNpy(std::string_view head);
Contents openNpy(const std::shared_ptr<const InputFile>& file);

bool probeNpz(const ZipArchive& archive);
Contents openNpz(const ZipArchive& archive);

/// A `.keras` archive.
bool probeKeras(const ZipArchive& archive);
Contents openKeras(const ZipArchive& archive);

/// A Uni-Quant archive is a zip of model.json, the Keras config; quant.json, the bits and the block
/// size; and quant.bin, each layer's weights in turn. Its tensors are named LAYER/PART.
bool probeUniq(const ZipArchive& archive);
Contents openUniq(const ZipArchive& archive);

/// Plain HDF5, the layouts of Keras, and our own container.
bool probeHdf5(std::string_view head);
Contents openHdf5(const std::shared_ptr<const InputFile>& file);

/// The same for `bytes` within `file`. `kerasConfig` is the model's JSON, if it lies beside them.
Contents readHdf5(Extent bytes, const std::filesystem::path& file,
                  std::optional<std::string> kerasConfig = std::nullopt);

/// A ModelProto of onnx.proto. Its tensors are the initializers and Constant nodes of the graph,
/// its subgraphs and the functions.
bool probeOnnx(std::string_view head);
Contents openOnnx(const std::shared_ptr<const InputFile>& file);

/// An XGBoost model as JSON or as UBJSON.
bool probeXgboost(std::string_view head);

/// Has to parse the whole file, but keeps only one number of each node.
Contents openXgboost(const std::shared_ptr<const InputFile>& file);

/// For each value of the file that is not text, in order: whether it is the next element of
/// `leaf_values`, or of a linear model's `weights`.
std::vector<bool> xgboostWeightPlaces(const std::shared_ptr<const InputFile>& file);

}  // namespace quantscope
