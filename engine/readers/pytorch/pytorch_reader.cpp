#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/io/views.h"
#include "engine/io/zip_archive.h"
#include "engine/readers/formats.h"
#include "engine/readers/pytorch/tensor_search.h"
#include "engine/readers/pytorch/torch_types.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;
using Kind = Pickle::Kind;
using Value = Pickle::Value;
using Storages = std::map<std::string, Extent, std::less<>>;

/// Positions in the persistent id of a storage, and in the arguments that rebuild a tensor.
enum StorageField : std::size_t { kTag, kClass, kKey, kDevice, kLength, kView };
enum TensorField : std::size_t { kStorage, kOffset, kSize, kStride, kGradient, kHooks, kExtras };

const TorchType& typeOf(std::string_view global, const fs::path& file) {
  const TorchType* type = torchTypeOf(global);
  if (type == nullptr) {
    throw FileError(file, fmt::format("has a tensor of the unknown type {}; convert it and save "
                                      "the model again",
                                      inQuotes(global)));
  }
  return *type;
}

bool namesStorage(const Pickle& pickle, Value id) {
  return pickle.text(pickle.item(id, kTag)) == "storage";
}

/// Turns the calls that would rebuild tensors into views of their storages.
class TensorBuilder {
 public:
  TensorBuilder(const Pickle& pickle, const Storages& storages, bool bigEndian,
                const fs::path& file)
      : pickle_(pickle), storages_(storages), bigEndian_(bigEndian), file_(file) {}

  StoredTensor build(std::string name, Value arguments) {
    name_ = std::move(name);
    const Value id = pickle_.object(pickle_.item(arguments, kStorage)).arguments;
    if (!namesStorage(pickle_, id)) fail("has no storage");

    // The third version of the call names a type there. Flags come last in any version.
    const Value extra = pickle_.item(arguments, kExtras);
    const TorchType& type =
        typeOf(pickle_.text(extra.kind == Kind::Global ? extra : pickle_.item(id, kClass)), file_);
    TensorInfo info{.name = name_,
                    .typeName = typeNameOf(type, pickle_.items(arguments).back()),
                    .shape = counts(pickle_.item(arguments, kSize))};
    info.type = dataTypeNamed(info.typeName).value_or(DataType::Other);
    checkShape(info, file_);
    info.storedBytes = info.elements() * type.bytes;

    const Extent storage = storageOf(id, type);
    if (info.storedBytes > std::max(storage.size, limits::kExpandedBytes)) {
      throw FileError(file_, fmt::format("tensor {} expands to more than the limit of {} bytes",
                                         inQuotes(name_), limits::kExpandedBytes));
    }
    const Strided view{type.bytes, count(pickle_.item(arguments, kOffset)), info.shape,
                       counts(pickle_.item(arguments, kStride))};
    const std::optional<Extent> values = rowMajor(storage, view);
    if (!values) fail("does not lie within its storage");
    if (info.elements() > 0) {
      const auto [first, isNew] =
          views_.emplace(ViewKey{storage.source.get(), storage.offset + view.offset * type.bytes,
                                 info.typeName, view.shape, view.strides},
                         name_);
      if (!isNew) info.tiedTo = first->second;
    }
    return {std::move(info), byteSwapped(*values, bigEndian_ ? type.bytes / type.parts : 1)};
  }

 private:
  /// Where a tensor starts, its type, its shape and its strides.
  using ViewKey = std::tuple<const ByteSource*, std::int64_t, std::string,
                             std::vector<std::int64_t>, std::vector<std::int64_t>>;

  /// The stored numbers of a view with the flag "neg" or "conj" are not its values.
  std::string typeNameOf(const TorchType& type, Value flags) const {
    const std::vector<Pickle::Entry>& entries = pickle_.object(flags).entries;
    if (flags.kind != Kind::Dictionary || entries.empty()) return std::string(type.name);
    return fmt::format("{} ({} view)", type.name, shortened(pickle_.text(entries[0].key), 16));
  }

  Extent storageOf(Value id, const TorchType& type) const {
    const auto found = storages_.find(pickle_.text(pickle_.item(id, kKey)));
    if (found == storages_.end()) fail("has a storage that the file lacks");
    Extent storage = found->second;
    // Before PyTorch 0.4 a storage could be a part of another: key, offset, length.
    if (const Value view = pickle_.item(id, kView); view.kind == Kind::Sequence) {
      const std::int64_t skipped = count(pickle_.item(view, 1));
      if (skipped > storage.size / type.bytes) fail("does not lie within its storage");
      storage.offset += skipped * type.bytes;
      storage.size -= skipped * type.bytes;
    }
    return storage;
  }

  std::int64_t count(Value value) const {
    if (value.kind != Kind::Integer || value.number < 0) fail("has an impossible size or offset");
    return value.number;
  }

  std::vector<std::int64_t> counts(Value sequence) const {
    // Old versions wrap a shape in torch.Size.
    if (sequence.kind == Kind::Call) sequence = pickle_.item(pickle_.object(sequence).arguments, 0);
    if (sequence.kind != Kind::Sequence) fail("has no size or stride");
    std::vector<std::int64_t> values;
    for (const Value item : pickle_.items(sequence)) values.push_back(count(item));
    return values;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw FileError(file_, fmt::format("is damaged: tensor {} {}", inQuotes(name_), problem));
  }

  const Pickle& pickle_;
  const Storages& storages_;
  bool bigEndian_;
  const fs::path& file_;
  std::string name_;
  std::map<ViewKey, std::string> views_;  ///< The first name of each.
};

void addTensors(Contents& contents, const Pickle& pickle, const Storages& storages, bool bigEndian,
                std::string_view prefix = "") {
  const fs::path& file = contents.files.front();
  TensorBuilder builder(pickle, storages, bigEndian, file);
  for (const PickledTensor& tensor : findTensors(pickle, file)) {
    const std::string name = tensor.name.empty() ? file.stem().string() : tensor.name;
    contents.tensors.push_back(builder.build(fmt::format("{}{}", prefix, name), tensor.arguments));
  }
}

Contents requireTensors(Contents contents) {
  if (!contents.tensors.empty()) return contents;
  throw FileError(contents.files.front(),
                  "is a PyTorch file without any tensor, not a model; open the file with the "
                  "weights");
}

/// The folder that holds everything in the archive, with its slash. Empty if there is none.
std::string rootFolder(const ZipArchive& archive) {
  for (const std::string& name : archive.names()) {
    const std::size_t length = name.find('/') + 1;
    if (length > 0 && std::string_view(name).substr(length) == "data.pkl") {
      return name.substr(0, length);
    }
  }
  return {};
}

/// After the pickles come the keys, and for each its number of elements and the elements.
Storages readLegacyStorages(const Pickle& pickle, ByteReader& reader, const InputFile& file) {
  std::map<std::string_view, std::string_view> classes;
  for (const Value id : pickle.persistentIds) {
    if (!namesStorage(pickle, id)) continue;
    classes.emplace(pickle.text(pickle.item(id, kKey)), pickle.text(pickle.item(id, kClass)));
  }
  Storages storages;
  const Pickle keys = readPickle(reader);
  for (const Value key : keys.items(keys.root)) {
    const auto found = classes.find(keys.text(key));
    const auto length = reader.number<std::int64_t>();
    if (found == classes.end() || length < 0 || length > limits::kElements) {
      throw FileError(file.path(), "is damaged: its storages are not those of its tensors");
    }
    const std::int64_t bytes = length * typeOf(found->second, file.path()).bytes;
    file.requireSize(reader.position() + bytes);
    storages.emplace(found->first, reader.skip(bytes));
  }
  return storages;
}

}  // namespace

bool probeTorchArchive(const ZipArchive& archive) { return !rootFolder(archive).empty(); }

Contents openTorchArchive(const ZipArchive& archive) {
  const std::string root = rootFolder(archive);
  const bool bigEndian =
      archive.contains(root + "byteorder") && archive.text(root + "byteorder") == "big";
  const bool script = archive.contains(root + "constants.pkl");
  Contents contents{.format = script ? "TorchScript" : "PyTorch", .files = {archive.path()}};

  // The storages of NAME.pkl are the members NAME/KEY.
  const auto addPickle = [&](const std::string& name, std::string_view prefix) {
    ByteReader reader(archive.member(root + name + ".pkl"), archive.path());
    const Pickle pickle = readPickle(reader);
    Storages storages;
    for (const Value id : pickle.persistentIds) {
      const std::string_view key = pickle.text(pickle.item(id, kKey));
      if (!namesStorage(pickle, id) || storages.contains(key)) continue;
      storages.emplace(key, archive.member(fmt::format("{}{}/{}", root, name, key)));
    }
    addTensors(contents, pickle, storages, bigEndian, prefix);
  };
  addPickle("data", "");
  if (script) addPickle("constants", "CONSTANTS.c");  // As the archive's code calls them.
  return requireTensors(std::move(contents));
}

bool probeLegacyTorch(std::string_view head) {
  // The first pickle is one long integer. From protocol 4 on, a frame's length comes before it.
  constexpr std::string_view kMagic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  return head.starts_with('\x80') && head.substr(0, 32).find(kMagic) != std::string_view::npos;
}

Contents openLegacyTorch(const std::shared_ptr<const InputFile>& file) {
  ByteReader reader(file);
  // The magic number, the version and the writer's machine. Storages are little-endian on any.
  for (int skipped = 0; skipped < 3; ++skipped) readPickle(reader);
  const Pickle pickle = readPickle(reader);
  Contents contents{.format = "PyTorch", .files = {file->path()}};
  addTensors(contents, pickle, readLegacyStorages(pickle, reader, *file), false);
  return requireTensors(std::move(contents));
}

}  // namespace quantscope
