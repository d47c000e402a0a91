// The file is copied, with decoded values in the place of each dataset's bytes. Whatever else Keras
// has put there stays as it is.

#include "engine/targets/keras/simulated_keras.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/readers/formats.h"
#include "engine/targets/keras/keras_file.h"
#include "engine/targets/plain_values.h"
#include "engine/text.h"
#include "engine/writers/output.h"
#include "engine/writers/zip_frame.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// Where each dataset that is stored plainly starts in the HDF5 file.
using Offsets = std::map<std::string, std::int64_t>;

/// Keras tells its three formats by the end of the name.
std::string kerasExtensionOf(const fs::path& path) {
  const std::string name = lowerCased(path.filename().string());
  for (const char* extension : {".keras", ".weights.h5", ".h5"}) {
    if (name.ends_with(extension)) return extension;
  }
  return name.ends_with(".hdf5") ? ".h5" : "";
}

class SimulatedKeras : public Arrangement {
 public:
  SimulatedKeras(KerasFile file, Offsets offsets, std::string extension)
      : file_(std::move(file)), offsets_(std::move(offsets)), extension_(std::move(extension)) {}

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (offsets_.contains(tensor.name)) return assignScheme(tensor, wanted);
    return asFallback(keptAssignment(tensor, {}), wanted,
                      "it is stored in chunks or big-endian; save the model again with Keras");
  }

  std::string extension() const override { return extension_; }
  bool storesDecoded() const override { return true; }

  void requireWritable(const fs::path& destination) const override {
    if (destination.empty() || kerasExtensionOf(destination) == extension_) return;
    throw FileError(destination, fmt::format("Keras would not load it under this name, as it is a "
                                             "copy of a {} file; end the name alike",
                                             extension_));
  }

  std::vector<std::string> runtimes(const ExportInput& /*input*/) const override {
    return {"Keras"};
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override { return fileBytes(); }

  ExportLayout layOut(const ExportInput& input, Task& /*task*/) const override {
    const auto write = [this, &input](Quantizer& quantizer, Output& output, Task& task) {
      OutputFile& out = output.file();
      if (file_.members.empty()) {
        out.reserve(file_.hdf5.size);
        return streamWeights(quantizer, input, task, out.writerAt(0));
      }
      archive().writeTo(out, [&](std::size_t index, const ByteSink& sink) {
        const KerasFile::Member& member = file_.members[index];
        if (member.name != kKerasWeightsMember) return streamBytes(member.bytes, task, sink);
        streamWeights(quantizer, input, task, sink);
      });
    };
    return {{{"", fileBytes()}}, write};
  }

 private:
  ZipFrame archive() const {
    std::vector<ZipFrame::Member> members;
    members.reserve(file_.members.size());
    for (const auto& [name, bytes] : file_.members) members.push_back({name, bytes.size});
    return ZipFrame(std::move(members));
  }

  std::int64_t fileBytes() const {
    return file_.members.empty() ? file_.hdf5.size : archive().fileBytes();
  }

  void streamWeights(Quantizer& quantizer, const ExportInput& input, Task& task,
                     const ByteSink& sink) const {
    std::map<std::int64_t, const TensorResult*> quantized;
    std::int64_t keptBytes = 0;
    for (const ResultPointer& result : input.results) {
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      if (result->assignment.scheme) {
        quantized[offsets_.at(tensor.name)] = result.get();
      } else {
        keptBytes += tensor.readableBytes();
      }
    }

    std::int64_t copied = 0;
    const auto copyUpTo = [&](std::int64_t end) {
      if (end < copied)
        throw FileError(input.model->catalogue().path, "is damaged: its datasets overlap");
      streamBytes({file_.hdf5.source, file_.hdf5.offset + copied, end - copied}, task,
                  [&](std::span<const std::byte> bytes) {
                    sink(bytes);
                    const std::int64_t counted =
                        std::min<std::int64_t>(keptBytes, std::ssize(bytes));
                    keptBytes -= counted;
                    task.advance(counted);
                  });
    };
    for (const auto& [offset, result] : quantized) {
      copyUpTo(offset);
      streamDecoded(quantizer, input.model, *result, task, sink);
      copied = offset + input.model->tensors()[result->tensor].readableBytes();
    }
    copyUpTo(file_.hdf5.size);
    task.advance(keptBytes);
  }

  KerasFile file_;
  Offsets offsets_;
  std::string extension_;
};

}  // namespace

Arranged arrangeSimulatedKeras(const std::shared_ptr<const Model>& source) {
  const fs::path& path = source->catalogue().files.front();
  KerasFile file = openKerasFile(source->catalogue());
  Offsets offsets;
  for (const StoredTensor& tensor : readHdf5(file.hdf5, path).tensors) {
    if (tensor.values.source != file.hdf5.source) continue;
    offsets[tensor.info.name] = tensor.values.offset - file.hdf5.offset;
  }

  // A dataset may have several names.
  Contents contents = contentsOf(source);
  std::set<std::int64_t> seen;
  std::erase_if(contents.tensors, [&](const StoredTensor& tensor) {
    const auto offset = offsets.find(tensor.info.name);
    return offset != offsets.end() && !seen.insert(offset->second).second;
  });

  std::string extension = kerasExtensionOf(path) == ".weights.h5" ? ".weights.h5" : ".h5";
  if (!file.members.empty()) extension = ".keras";
  return {std::move(contents), std::make_shared<SimulatedKeras>(std::move(file), std::move(offsets),
                                                                std::move(extension))};
}

}  // namespace quantscope
