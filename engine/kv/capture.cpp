#include "engine/kv/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/errors.h"
#include "engine/model/load_weights.h"
#include "engine/model/model.h"
#include "engine/readers/open_weights.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kVersion = "1";
constexpr std::int64_t kMostHeads = 1 << 10;
constexpr std::int64_t kMostColumns = 1 << 18;

/// The N of a name that ends in `layers.N` and `suffix`.
std::optional<std::int64_t> layerOf(std::string_view name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return std::nullopt;
  name.remove_suffix(suffix.size());
  const std::size_t start = name.rfind('.') + 1;
  if (!name.substr(0, start).ends_with("layers.")) return std::nullopt;
  return parseNumber<std::uint32_t>(name.substr(start));
}

KvCapture::Part partOf(const Model& file, const std::string& name) {
  const auto fail = [&](const std::string& problem) {
    throw FileError(file.catalogue().path, fmt::format("{} {}", inQuotes(name), problem));
  };
  const std::optional<std::size_t> tensor = file.find(name);
  if (!tensor) fail("is missing; each layer needs both keys and values");
  const TensorInfo& info = file.tensors()[*tensor];
  if (!isFloating(info.type)) fail("is " + info.typeName + ", not floating point");
  if (info.shape.size() != 3 || info.elements() == 0 || info.shape[1] > kMostHeads ||
      info.shape[1] * info.shape[2] > kMostColumns) {
    fail(fmt::format("has the shape {}, which is not tokens × heads × head size",
                     formatShape(info.shape)));
  }
  return {*tensor, info.shape[1], info.shape[2]};
}

}  // namespace

KvCapture::KvCapture(const std::filesystem::path& path) : KvCapture(openWeights(findModel(path))) {}

KvCapture::KvCapture(std::shared_ptr<const Model> file) : file_(std::move(file)) {
  const auto& metadata = file_->catalogue().metadata;
  if (const auto version = metadata.find("quantscope.keys_values");
      version != metadata.end() && version->second != kVersion) {
    throw FileError(path(),
                    fmt::format("holds keys and values of version {}; this Quantscope reads "
                                "version {}, so update it",
                                inQuotes(version->second), kVersion));
  }
  for (const TensorInfo& tensor : file_->tensors()) {
    const std::string stem = tensor.name.substr(0, tensor.name.rfind('.'));
    if (layerOf(tensor.name, ".values")) partOf(*file_, stem + ".keys");
    const std::optional<std::int64_t> number = layerOf(tensor.name, ".keys");
    if (!number) continue;
    const Part keys = partOf(*file_, tensor.name);
    const Layer layer{*number, tensor.shape[0], keys, partOf(*file_, stem + ".values")};
    if (const std::int64_t others = file_->tensors()[layer.values.tensor].shape[0];
        others != layer.tokens) {
      throw FileError(path(), fmt::format("layer {} has the keys of {} and the values of {}",
                                          *number, formatCount(layer.tokens, "token"), others));
    }
    if (std::ranges::count(layers_, *number, &Layer::number) > 0) {
      throw FileError(path(), fmt::format("holds the keys of layer {} twice", *number));
    }
    layers_.push_back(layer);
  }
  if (layers_.empty()) {
    throw FileError(path(),
                    "holds no tensors named layers.N.keys and layers.N.values; make such a "
                    "file with `calibrate --save-keys-values`");
  }
}

const std::filesystem::path& KvCapture::path() const { return file_->catalogue().path; }

std::vector<float> KvCapture::read(const Part& part, Range tokens) const {
  return floatsOf(*file_, part.tensor,
                  {tokens.begin * part.columns(), tokens.end * part.columns()});
}

}  // namespace quantscope
