#include "engine/readers/hdf5_reader.h"

#include <fmt/core.h>

#include <new>
#include <utility>

#include "engine/errors.h"
#include "engine/io/hdf5_session.h"
#include "engine/io/limits.h"
#include "engine/io/text.h"
#include "engine/model/manifest.h"
#include "engine/readers/container_reader.h"

namespace quantscope {
namespace {

using FilePointer = std::shared_ptr<const InputFile>;

/// The paths of all objects. Soft and external links, which may lead to other files, are left out.
std::vector<std::string> objectPaths(const Hdf5Session& session, hid_t root) {
  const auto note = [](hid_t, const char* path, const H5L_info_t* link, void* data) -> herr_t {
    try {
      if (link->type == H5L_TYPE_HARD) {
        static_cast<std::vector<std::string>*>(data)->emplace_back(path);
      }
      return 0;
    } catch (const std::bad_alloc&) {
      return -1;  // An exception must not cross the library.
    }
  };
  std::vector<std::string> paths;
  session.check(H5Lvisit(root, H5_INDEX_NAME, H5_ITER_NATIVE, note, &paths));
  return paths;
}

std::vector<std::int64_t> shapeOf(const Hdf5Session& session, hid_t dataset) {
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  std::vector<hsize_t> lengths(session.check(H5Sget_simple_extent_ndims(space)));
  session.check(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));
  return {lengths.begin(), lengths.end()};
}

StoredTensor locate(Hdf5Session& session, hid_t dataset, const std::string& path,
                    const FilePointer& file) {
  const auto fail = [&](std::string_view problem) {
    throw FileError(file->path(), fmt::format("its dataset {} {}", inQuotes(path), problem));
  };
  const Hdf5Handle type = session.own(H5Dget_type(dataset));
  TensorInfo info{.name = path, .type = session.dataTypeOf(type)};
  info.typeName = toString(info.type);
  info.shape = shapeOf(session, dataset);
  checkShape(info, file->path());
  if (info.elements() == 0) return {std::move(info), {file}};

  const haddr_t offset = H5Dget_offset(dataset);
  const hsize_t size = H5Dget_storage_size(dataset);
  if (offset == HADDR_UNDEF) {
    fail("is compressed, chunked or not stored; 'h5repack -f NONE -l CONTI' makes it contiguous");
  }
  const auto fileSize = static_cast<hsize_t>(file->size());
  if (size > fileSize || offset > fileSize - size) fail("lies beyond the end of the file");
  info.storedBytes = static_cast<std::int64_t>(size);
  if (info.readableBytes() != info.storedBytes) fail("has the wrong size for its shape");
  Extent values{file, static_cast<std::int64_t>(offset), info.storedBytes};
  return {std::move(info), std::move(values)};
}

/// Takes either kind of string, as h5py writes one of variable length when a script edits the file.
std::string readText(const Hdf5Session& session, hid_t dataset, const InputFile& file) {
  const Hdf5Handle type = session.own(H5Dget_type(dataset));
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_type(space) != H5S_SCALAR) {
    throw FileError(file.path(), "is damaged: its manifest is not a string");
  }
  if (session.check(H5Tis_variable_str(type)) > 0) {
    char* characters = nullptr;
    session.check(
        H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(&characters)));
    const std::unique_ptr<char, decltype(&H5free_memory)> owner(characters, H5free_memory);
    return characters != nullptr ? characters : "";
  }
  const std::size_t size = H5Tget_size(type);
  if (std::cmp_greater(size, limits::kHeaderBytes) || H5Dget_offset(dataset) == HADDR_UNDEF) {
    throw FileError(file.path(), fmt::format("is damaged: its manifest is not stored contiguously "
                                             "within the limit of {} bytes",
                                             limits::kHeaderBytes));
  }
  std::string text(size, '\0');
  session.check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()));
  return text;
}

}  // namespace

bool probeHdf5(std::string_view head) { return head.starts_with("\x89HDF\r\n\x1A\n"); }

Contents openHdf5(const FilePointer& file) {
  constexpr std::int64_t kSmallestSuperblock = 48;
  file->requireSize(kSmallestSuperblock);
  Contents arrays{.format = "hdf5", .files = {file->path()}};
  std::string manifest;
  {
    Hdf5Session session(file->path(), "is damaged");
    const Hdf5Handle access = session.own(H5Pcreate(H5P_FILE_ACCESS));
    // Locks fail on many network file systems, and InputFile notices a writer anyway.
    session.check(H5Pset_file_locking(access, false, true));
    const Hdf5Handle root = session.own(H5Fopen(file->path().c_str(), H5F_ACC_RDONLY, access));
    if (session.check(H5Lexists(root, kManifestKey, H5P_DEFAULT)) == 0) {
      throw FileError(file->path(),
                      "is an HDF5 file that Quantscope did not export, which cannot be opened; "
                      "convert the model to safetensors");
    }
    for (const std::string& path : objectPaths(session, root)) {
      const Hdf5Handle object = session.own(H5Oopen(root, path.c_str(), H5P_DEFAULT));
      if (H5Iget_type(object) != H5I_DATASET) continue;
      if (path == kManifestKey) {
        manifest = readText(session, object, *file);
      } else {
        arrays.tensors.push_back(locate(session, object, path, file));
        checkTensorCount(arrays.tensors.size(), file->path());
      }
    }
  }
  return readContainer(manifest, std::move(arrays), file->path());
}

}  // namespace quantscope
