#include "engine/readers/hdf5/container_walk.h"

#include <algorithm>
#include <map>
#include <new>
#include <unordered_set>

#include "engine/io/limits.h"
#include "engine/model/manifest.h"
#include "engine/readers/hdf5/hdf5_dataset.h"
#include "engine/readers/hdf5/object_header.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

herr_t noteHardLink([[maybe_unused]] hid_t group, const char* name, const H5L_info_t* link,
                    void* links) try {
  if (link->type != H5L_TYPE_HARD) return -1;
#if H5_VERSION_GE(1, 12, 0)
  haddr_t address = HADDR_UNDEF;
  H5VLnative_token_to_addr(group, link->u.token, &address);
#else
  const haddr_t address = link->u.address;
#endif
  static_cast<std::vector<hdf5::Link>*>(links)->push_back(
      {name, static_cast<std::int64_t>(address)});
  return 0;
} catch (const std::bad_alloc&) {
  return -1;  // An exception must not cross the library.
}

class ContainerWalk {
 public:
  ContainerWalk(Hdf5Session& session, const std::shared_ptr<Hdf5File>& file)
      : session_(session), file_(file), reader_(file->bytes(), file->path()) {}

  std::optional<std::vector<StoredTensor>> run() {
    const std::optional<std::int64_t> address = hdf5::rootAddress(reader_);
    std::optional<hdf5::Group> root;
    if (address) root = hdf5::readObject(reader_, *address).group;
    const auto isManifest = [](const hdf5::Link& link) { return link.name == kManifestKey; };
    if (!root || std::ranges::none_of(root->links, isManifest) || !visit("", *root, 0)) return {};
    return std::move(datasets_);
  }

 private:
  static constexpr int kDeepest = 2;  ///< As in tensors/NAME/PLANE.

  bool visit(const std::string& prefix, hdf5::Group& group, int depth) {
    if (group.isDense) {
      group.links.clear();
      if (H5Literate_by_name(file_->root(), ("/" + prefix).c_str(), H5_INDEX_NAME, H5_ITER_NATIVE,
                             nullptr, noteHardLink, &group.links, H5P_DEFAULT) < 0) {
        return false;
      }
    }
    std::ranges::sort(group.links, {}, &hdf5::Link::address);  // So that reading goes straight on.
    for (const hdf5::Link& link : group.links) {
      stopPoint();
      std::string path = prefix + link.name;
      pathBytes_ += std::ssize(path);
      if (pathBytes_ > limits::kHeaderBytes) return false;
      hdf5::Object object = hdf5::readObject(reader_, link.address);
      if (object.dataset) {
        datasets_.push_back(tensorOf(path, std::move(*object.dataset)));
        checkTensorCount(datasets_.size(), file_->path());
      } else if (!object.group || depth == kDeepest || !groups_.insert(link.address).second ||
                 !visit(path + '/', *object.group, depth + 1)) {
        return false;
      }
    }
    return true;
  }

  /// The library opens the first dataset of each type, and so tells what that type is.
  StoredTensor tensorOf(const std::string& path, hdf5::ContiguousDataset dataset) {
    const Extent& whole = file_->bytes();
    const bool liesWithin =
        dataset.address >= 0 && dataset.bytes > 0 && dataset.address <= whole.size - dataset.bytes;
    const auto known = types_.find(dataset.type);
    if (known != types_.end() && liesWithin) {
      TensorInfo info{.name = path,
                      .type = known->second,
                      .typeName = std::string(toString(known->second)),
                      .shape = std::move(dataset.shape),
                      .storedBytes = dataset.bytes};
      checkShape(info, file_->path());
      if (info.readableBytes() == dataset.bytes) {
        return {std::move(info), {whole.source, whole.offset + dataset.address, dataset.bytes}};
      }
    }
    const Hdf5Handle handle = session_.own(H5Dopen2(file_->root(), path.c_str(), H5P_DEFAULT));
    StoredTensor tensor = readDataset(session_, handle, path, file_);
    if (tensor.info.type != DataType::Other && tensor.values.source == whole.source) {
      types_.emplace(std::move(dataset.type), tensor.info.type);
    }
    return tensor;
  }

  Hdf5Session& session_;
  const std::shared_ptr<Hdf5File>& file_;
  ByteReader reader_;
  std::map<std::string, DataType> types_;  ///< Those whose elements serve as they are stored.
  std::unordered_set<std::int64_t> groups_;
  std::int64_t pathBytes_ = 0;
  std::vector<StoredTensor> datasets_;
};

}  // namespace

std::optional<std::vector<StoredTensor>> walkContainer(Hdf5Session& session,
                                                       const std::shared_ptr<Hdf5File>& file) {
  return ContainerWalk(session, file).run();
}

}  // namespace quantscope
