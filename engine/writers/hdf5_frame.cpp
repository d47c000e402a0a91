// The library lays the file out in memory and never sees the disk or the data. That makes the size
// known beforehand, and keeps a full disk from leaving the library with a file it cannot close.

#include "engine/writers/hdf5_frame.h"

#include <fmt/core.h>

#include <unordered_set>

#include "engine/io/hdf5_image.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::size_t kLongestName = 1000;
constexpr std::size_t kArraysBetweenReports = 256;

class Hdf5Builder {
 public:
  Hdf5Builder(Hdf5Session& session, Hdf5Image& image)
      : session_(session),
        links_(session.own(H5Pcreate(H5P_LINK_CREATE))),
        groups_(withoutTimes(H5P_GROUP_CREATE)),
        datasets_(withoutTimes(H5P_DATASET_CREATE)),
        file_(createFile(image)) {
    session_.check(H5Pset_char_encoding(links_, H5T_CSET_UTF8));
    session_.check(H5Pset_alloc_time(datasets_, H5D_ALLOC_TIME_EARLY));
    session_.check(H5Pset_fill_time(datasets_, H5D_FILL_TIME_NEVER));
  }

  /// These return where the bytes go.
  std::int64_t add(const ArraySpec& array) {
    const std::optional<DataType> type = dataTypeNamed(array.typeName);
    const Hdf5Handle dataset =
        createDataset(array.key, session_.typeFor(type.value_or(DataType::U8)),
                      type ? array.shape : std::vector{array.bytes});
    return array.bytes == 0 ? 0 : offsetOf(dataset);
  }

  std::int64_t addText(const std::string& path, std::size_t length) {
    const Hdf5Handle type = session_.own(H5Tcopy(H5T_C_S1));
    session_.check(H5Tset_size(type, length));
    session_.check(H5Tset_strpad(type, H5T_STR_NULLPAD));
    session_.check(H5Tset_cset(type, H5T_CSET_UTF8));
    return offsetOf(createDataset(path, type, {}));
  }

  void finish() { session_.check(H5Fclose(file_.release())); }

 private:
  /// Without time stamps, the same model gives the same bytes.
  Hdf5Handle withoutTimes(hid_t propertyClass) const {
    Hdf5Handle properties = session_.own(H5Pcreate(propertyClass));
    session_.check(H5Pset_obj_track_times(properties, false));
    return properties;
  }

  Hdf5Handle createFile(Hdf5Image& image) const {
    const Hdf5Handle access = session_.own(H5Pcreate(H5P_FILE_ACCESS));
    image.receive(session_, access);
    // The format of 1.8 is the oldest with checksums on its structure, and has small groups.
    session_.check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
    // No alignment is set: the library would search all the gaps for each object, in quadratic
    // time. The name is not used, but the library looks it up in case it is a link.
    return session_.own(H5Fcreate("/", H5F_ACC_TRUNC, withoutTimes(H5P_FILE_CREATE), access));
  }

  Hdf5Handle createDataset(const std::string& path, hid_t type,
                           const std::vector<std::int64_t>& shape) {
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      const auto [group, isNew] = madeGroups_.insert(path.substr(0, end));
      if (isNew) session_.own(H5Gcreate2(file_, group->c_str(), links_, groups_, H5P_DEFAULT));
    }
    const std::vector<hsize_t> lengths(shape.begin(), shape.end());
    const Hdf5Handle space = session_.own(
        shape.empty() ? H5Screate(H5S_SCALAR)
                      : H5Screate_simple(static_cast<int>(shape.size()), lengths.data(), nullptr));
    return session_.own(
        H5Dcreate2(file_, path.c_str(), type, space, links_, datasets_, H5P_DEFAULT));
  }

  std::int64_t offsetOf(hid_t dataset) const {
    const haddr_t offset = H5Dget_offset(dataset);
    if (offset == HADDR_UNDEF) session_.fail();
    return static_cast<std::int64_t>(offset);
  }

  Hdf5Session& session_;
  Hdf5Handle links_;
  Hdf5Handle groups_;
  Hdf5Handle datasets_;
  Hdf5Handle file_;
  std::unordered_set<std::string> madeGroups_;
};

}  // namespace

std::string hdf5PathFor(std::string_view tensor) {
  std::string path = "tensors/";
  if (tensor.empty()) path += '%';
  for (const char c : shortened(tensor, kLongestName)) {
    if (c == '/' || c == '%' || c == '\0' || tensor == ".") {
      path += fmt::format("%{:02X}", static_cast<int>(c));
    } else {
      path += c;
    }
  }
  return path;
}

Frame frameHdf5(std::span<const ArraySpec> arrays, const std::string& manifest,
                const std::filesystem::path& file, Task& task, const char* manifestKey) {
  Frame frame;
  Hdf5Image image;
  Hdf5Session session(file, "cannot be laid out");
  Hdf5Builder builder(session, image);
  const std::int64_t manifestOffset = builder.addText(manifestKey, manifest.size());
  frame.offsets.reserve(arrays.size());
  for (const ArraySpec& array : arrays) {
    if (frame.offsets.size() % kArraysBetweenReports == 0) task.advance(0);
    frame.offsets.push_back(builder.add(array));
  }
  builder.finish();

  frame.fileBytes = image.size;
  for (auto& [offset, page] : image.pages) {
    if (offset >= image.size) break;
    page.resize(static_cast<std::size_t>(std::min(Hdf5Image::kPageBytes, image.size - offset)));
    frame.pieces.push_back({offset, std::move(page)});
  }
  frame.pieces.push_back({manifestOffset, manifest});
  return frame;
}

}  // namespace quantscope
