#include "engine/model/contents.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/model/natural_order.h"
#include "engine/text.h"

namespace quantscope {
namespace {

class StoredModel : public Model {
 public:
  struct Storage {
    Extent values;
    std::vector<Extent> planes;
  };

  StoredModel(Catalogue catalogue, std::vector<Storage> storage)
      : Model(std::move(catalogue)), storage_(std::move(storage)) {}

  void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const override {
    storage_.at(tensor).values.read(offset, out);
  }

  void readPlane(std::size_t tensor, int plane, std::int64_t offset,
                 std::span<std::byte> out) const override {
    storage_.at(tensor).planes.at(static_cast<std::size_t>(plane)).read(offset, out);
  }

 private:
  std::vector<Storage> storage_;
};

/// A tensor's values, or one of its planes.
class TensorSource : public ByteSource {
 public:
  TensorSource(std::shared_ptr<const Model> model, std::size_t tensor, std::optional<int> plane)
      : model_(std::move(model)), tensor_(tensor), plane_(plane) {}

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    if (plane_) return model_->readPlane(tensor_, *plane_, offset, out);
    model_->read(tensor_, offset, out);
  }

 private:
  std::shared_ptr<const Model> model_;
  std::size_t tensor_;
  std::optional<int> plane_;
};

}  // namespace

Contents contentsOf(const std::shared_ptr<const Model>& model) {
  const Catalogue& catalogue = model->catalogue();
  Contents contents{catalogue.format, catalogue.files, catalogue.metadata, {}, catalogue.spec};
  for (const TensorInfo& info : catalogue.tensors) {
    const auto extent = [&, index = contents.tensors.size()](std::optional<int> plane,
                                                             std::int64_t bytes) {
      return Extent{std::make_shared<TensorSource>(model, index, plane), 0, bytes};
    };
    StoredTensor& tensor =
        contents.tensors.emplace_back(StoredTensor{info, extent({}, info.readableBytes())});
    if (!info.packed) continue;
    const Layout layout(info.packed->scheme, info.packed->matrix);
    for (const Plane& plane : layout.planes()) {
      tensor.planes.push_back(extent(static_cast<int>(tensor.planes.size()), plane.bytes));
    }
  }
  return contents;
}

void checkShape(const TensorInfo& tensor, const std::filesystem::path& file) {
  if (std::ssize(tensor.shape) > limits::kRank) {
    throw FileError(file, fmt::format("tensor {} has {} axes; the limit is {}",
                                      inQuotes(tensor.name), tensor.shape.size(), limits::kRank));
  }
  // An axis of length 0 counts as 1, since products of the other axes are taken too.
  std::int64_t elements = 1;
  for (const std::int64_t length : tensor.shape) {
    if (length < 0 || length > limits::kElements / elements) {
      throw FileError(file, fmt::format("tensor {} has a shape beyond the limit of {} elements",
                                        inQuotes(tensor.name), limits::kElements));
    }
    elements *= std::max<std::int64_t>(length, 1);
  }
}

void checkTensorCount(std::size_t count, const std::filesystem::path& file) {
  if (std::cmp_greater(count, limits::kTensors)) {
    throw FileError(file, fmt::format("has more tensors than the limit of {}", limits::kTensors));
  }
}

void append(Contents part, Contents& all, const std::filesystem::path& owner) {
  if (all.format.empty()) all.format = part.format;
  all.metadata.merge(part.metadata);
  std::ranges::move(part.files, std::back_inserter(all.files));
  std::ranges::move(part.tensors, std::back_inserter(all.tensors));
  std::ranges::move(part.notices, std::back_inserter(all.notices));
  checkTensorCount(all.tensors.size(), owner);
}

std::shared_ptr<const Model> makeModel(Catalogue heading, Contents contents) {
  checkTensorCount(contents.tensors.size(), heading.path);
  std::vector<StoredTensor*> order;
  order.reserve(contents.tensors.size());
  for (StoredTensor& tensor : contents.tensors) order.push_back(&tensor);
  std::ranges::sort(order, [](const StoredTensor* a, const StoredTensor* b) {
    return naturalLess(a->info.name, b->info.name);
  });

  Catalogue catalogue = std::move(heading);
  catalogue.format = std::move(contents.format);
  catalogue.files = std::move(contents.files);
  catalogue.metadata = std::move(contents.metadata);
  catalogue.spec = std::move(contents.spec);
  std::ranges::move(contents.notices, std::back_inserter(catalogue.notices));
  catalogue.tensors.clear();
  catalogue.fusedSets.clear();
  catalogue.tensors.reserve(order.size());
  std::vector<StoredModel::Storage> storage;
  storage.reserve(order.size());
  std::int64_t elements = 0;
  for (StoredTensor* tensor : order) {
    if (!catalogue.tensors.empty() && catalogue.tensors.back().name == tensor->info.name) {
      throw FileError(catalogue.path, "has two tensors named " + inQuotes(tensor->info.name));
    }
    checkShape(tensor->info, catalogue.path);
    elements += tensor->info.elements();
    if (elements > limits::kElements) {
      throw FileError(catalogue.path,
                      fmt::format("has more elements than the limit of {}", limits::kElements));
    }
    if (const std::optional<std::size_t> set = tensor->info.fusedSet) {
      catalogue.fusedSets.resize(std::max(catalogue.fusedSets.size(), *set + 1));
      catalogue.fusedSets[*set].push_back(catalogue.tensors.size());
    }
    catalogue.tensors.push_back(std::move(tensor->info));
    storage.push_back({std::move(tensor->values), std::move(tensor->planes)});
  }
  return std::make_shared<StoredModel>(std::move(catalogue), std::move(storage));
}

}  // namespace quantscope
