#include "tests/fuzz/harness.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <stdexcept>
#include <vector>

#include "engine/errors.h"
#include "engine/io/zip_archive.h"
#include "engine/model/act_order.h"
#include "engine/readers/formats.h"
#include "engine/readers/reader.h"

namespace quantscope::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kTensorsRead = 32;
constexpr std::int64_t kElementsRead = 512;

class Folder {
 public:
  Folder() {
    std::string name = fs::temp_directory_path() / "quantscope-fuzz-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path = name;
    const fs::path data = fs::path(__FILE__).parent_path().parent_path() / "data";
    fs::copy(data / "samples/safetensors/sharded", path);
    fs::copy(data / "samples/onnx/external", path);
  }
  ~Folder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  fs::path path;
};

std::string_view headOf(Input input) {
  return {reinterpret_cast<const char*>(input.data()),
          std::min<std::size_t>(input.size(), kProbeBytes)};
}

/// A plane of another library's layout is computed as it is read.
void readEnds(std::span<const Extent> planes) {
  for (const Extent& plane : planes) {
    std::vector<std::byte> bytes(std::min(plane.size, kElementsRead));
    plane.read(0, bytes);
    plane.read(plane.size - std::ssize(bytes), bytes);
  }
}

}  // namespace

fs::path save(Input input) {
  static const Folder folder;
  const fs::path path = folder.path / "input";
  fs::remove(path);  // Some file systems write a file out at once when it is overwritten.
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(input.data()), std::ssize(input));
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
  return path;
}

void readValues(const Contents& contents) {
  const auto model = makeModel({}, contents);
  for (const StoredTensor& tensor : contents.tensors | std::views::take(kTensorsRead)) {
    readEnds(tensor.info.actOrder ? tensor.info.actOrder->planes : tensor.planes);
  }
  for (std::size_t i = 0; i < std::min(model->tensors().size(), kTensorsRead); ++i) {
    const TensorInfo& tensor = model->tensors()[i];
    const std::int64_t size = tensor.readableBytes();
    std::vector<std::byte> bytes(std::min(size, kElementsRead * std::max(bytesOf(tensor.type), 1)));
    model->read(i, 0, bytes);
    if (size > std::ssize(bytes)) model->read(i, size - std::ssize(bytes), bytes);
  }
}

void readAs(Input input, decltype(Reader::probe) probe, decltype(Reader::open) open) {
  if (probe(headOf(input))) readValues(open(std::make_shared<const InputFile>(save(input))));
}

void readArchiveAs(Input input, bool (*probe)(const ZipArchive&),
                   Contents (*open)(const ZipArchive&)) {
  if (!probeZip(headOf(input))) return;
  const ZipArchive archive(std::make_shared<const InputFile>(save(input)));
  if (probe(archive)) readValues(open(archive));
}

}  // namespace quantscope::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    quantscope::fuzz::test({data, size});
  } catch (const quantscope::FileError&) {
    return 0;  // Refusing bad input is right.
  }
  return 0;
}
