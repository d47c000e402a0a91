#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/model/manifest.h"
#include "engine/platform/trial_run.h"
#include "engine/readers/container_reader.h"
#include "engine/readers/formats.h"
#include "engine/readers/hdf5/container_walk.h"
#include "engine/readers/hdf5/hdf5_dataset.h"
#include "engine/readers/hdf5/hdf5_text.h"
#include "engine/readers/keras/keras_labels.h"
#include "engine/text.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// Finds the paths of all objects. The library enters a group only once, however many links it has.
class LinkWalk {
 public:
  LinkWalk(const Hdf5Session& session, const Hdf5File& file) : file_(file.path()) {
    const herr_t outcome = H5Lvisit(file.root(), H5_INDEX_NAME, H5_ITER_NATIVE, visit, this);
    if (failure_) std::rethrow_exception(failure_);
    session.check(outcome);
  }

  std::vector<std::string> objects;
  std::vector<std::string> externalLinks;

 private:
  static herr_t visit(hid_t, const char* path, const H5L_info_t* link, void* self) {
    auto& walk = *static_cast<LinkWalk*>(self);
    try {
      walk.note(path, link->type);
      return 0;
    } catch (...) {
      walk.failure_ = std::current_exception();  // It must not cross the library.
      return -1;
    }
  }

  void note(std::string_view path, H5L_type_t type) {
    stopPoint();
    if (std::ranges::count(path, '/') >= limits::kNesting) {
      throw FileError(file_,
                      fmt::format("its groups are nested more than {} deep", limits::kNesting));
    }
    pathBytes_ += std::ssize(path);
    if (pathBytes_ > limits::kHeaderBytes) {
      throw FileError(
          file_, fmt::format("its names are beyond the limit of {} bytes", limits::kHeaderBytes));
    }
    // A soft link is another name for an object, or for an external link.
    if (type == H5L_TYPE_HARD) objects.emplace_back(path);
    if (type == H5L_TYPE_EXTERNAL) externalLinks.emplace_back(path);
  }

  const fs::path& file_;
  std::int64_t pathBytes_ = 0;
  std::exception_ptr failure_;
};

void readObjects(Hdf5Session& session, const std::shared_ptr<Hdf5File>& file, Contents& contents,
                 KerasHints& keras) {
  if (auto datasets = walkContainer(session, file)) {
    contents.tensors = std::move(*datasets);
    return;
  }
  const LinkWalk links(session, *file);
  for (const std::string& path : links.objects) {
    stopPoint();
    const Hdf5Handle object = session.own(H5Oopen(file->root(), path.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) {
      contents.tensors.push_back(readDataset(session, object, path, file));
      checkTensorCount(contents.tensors.size(), file->path());
    } else if (path == "vars" || path.ends_with("/vars")) {
      keras.layerNames[path] = printable(textAttribute(session, object, "name").value_or(""));
    }
  }
  for (const std::string& path : links.externalLinks) {
    contents.tensors.push_back({{.name = path,
                                 .type = DataType::Other,
                                 .typeName = "HDF5 external link",
                                 .shape = {0},
                                 .note = "leads to another file, and is not followed"}});
  }
  for (const char* key : {"backend", "keras_version"}) {
    if (auto text = textAttribute(session, file->root(), key)) {
      contents.metadata[key] = printable(*text);
    }
  }
  if (!keras.config) keras.config = textAttribute(session, file->root(), "model_config");
  keras.namedWeights = contents.metadata.contains("keras_version") ||
                       session.check(H5Aexists(file->root(), "layer_names")) > 0;
}

/// Takes the manifest out of the tensors, if the file is one of our containers.
std::optional<std::string> extractManifest(Contents& contents, const fs::path& file) {
  const auto found = std::ranges::find_if(contents.tensors, [](const StoredTensor& tensor) {
    return tensor.info.name == kManifestKey;
  });
  if (found == contents.tensors.end()) return std::nullopt;
  if (found->info.typeName != "string" || !found->info.shape.empty()) {
    throw FileError(file, "is damaged: its manifest is not a string");
  }
  std::string text = found->values.text();
  contents.tensors.erase(found);
  text.resize(std::min(text.find('\0'), text.size()));
  return text;
}

}  // namespace

bool probeHdf5(std::string_view head) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1A\n";
  constexpr std::size_t kUserBlock = 512;  // As MATLAB writes one.
  return head.starts_with(kSignature) ||
         (head.size() > kUserBlock && head.substr(kUserBlock).starts_with(kSignature));
}

Contents openHdf5(const std::shared_ptr<const InputFile>& file) {
  constexpr std::int64_t kLongestSuperblock = 100;
  file->requireSize(kLongestSuperblock);
  return readHdf5({file, 0, file->size()}, file->path());
}

Contents readHdf5(Extent bytes, const fs::path& file, std::optional<std::string> kerasConfig) {
  Contents contents{.format = "hdf5", .files = {file}};
  KerasHints keras{.config = std::move(kerasConfig)};
  const auto hdf5 = std::make_shared<Hdf5File>(std::move(bytes), file);
  hdf5->use([&](Hdf5Session& session) {
    const auto read = [&] { readObjects(session, hdf5, contents, keras); };
    // The library trusts the sizes in attributes and strings, and one wrong byte can crash it.
    // Only a plain file is read without a lock, as a trial demands.
    if (dynamic_cast<const InputFile*>(hdf5->bytes().source.get()) != nullptr &&
        crashesInTrial(read)) {
      throw FileError(file,
                      "is damaged: HDF5 cannot read its structure; download or copy it again");
    }
    read();
  });

  if (const std::optional<std::string> manifest = extractManifest(contents, file)) {
    return readContainer(*manifest, std::move(contents), file);
  }
  if (keras.namedWeights || !keras.layerNames.empty()) {
    contents.format = "keras";
    labelKerasWeights(contents.tensors, keras);
  }
  return contents;
}

}  // namespace quantscope
