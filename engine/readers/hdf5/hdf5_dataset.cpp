#include "engine/readers/hdf5/hdf5_dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/io/limits.h"
#include "engine/io/memory_source.h"
#include "engine/io/views.h"
#include "engine/readers/hdf5/hdf5_text.h"
#include "engine/text.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

bool isBfloat16(const Hdf5Session& session, hid_t dataset, hid_t type) {
  if (H5Tget_size(type) != 2) return false;
  // Keras stores it as opaque bytes. HDF5 2 has a floating type for it.
  if (H5Tget_class(type) == H5T_OPAQUE)
    return textAttribute(session, dataset, "dtype") == "bfloat16";
  if (H5Tget_class(type) != H5T_FLOAT) return false;
  std::array<std::size_t, 5> fields{};
  session.check(H5Tget_fields(type, &fields[0], &fields[1], &fields[2], &fields[3], &fields[4]));
  return fields == std::array<std::size_t, 5>{15, 7, 8, 0, 7} && H5Tget_ebias(type) == 127;
}

bool isNumber(hid_t type) {
  return H5Tget_class(type) == H5T_FLOAT || H5Tget_class(type) == H5T_INTEGER;
}

DataType dataTypeOf(Hdf5Session& session, hid_t dataset, hid_t type) {
  if (isBfloat16(session, dataset, type)) return DataType::BF16;
  if (!isNumber(type)) return session.dataTypeOf(type);
  const Hdf5Handle little = session.own(H5Tcopy(type));
  session.check(H5Tset_order(little, H5T_ORDER_LE));
  return session.dataTypeOf(little);
}

std::string_view nameOfOther(hid_t type) {
  switch (H5Tget_class(type)) {
    case H5T_STRING:
      return "string";
    case H5T_COMPOUND:
      return "HDF5 compound";
    case H5T_ENUM:
      return "HDF5 enum";
    case H5T_OPAQUE:
      return "HDF5 opaque";
    default:
      return "HDF5 custom type";
  }
}

std::vector<std::int64_t> shapeOf(const Hdf5Session& session, hid_t dataset) {
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> lengths(session.check(H5Sget_simple_extent_ndims(space)));
  session.check(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));
  return {lengths.begin(), lengths.end()};
}

/// Whether reading the type gives addresses, which mean nothing elsewhere. The library hides a
/// string of variable length from H5Tdetect_class, unless it is part of another type.
bool holdsPointers(const Hdf5Session& session, hid_t type) {
  const Hdf5Handle holder = session.own(H5Tcreate(H5T_COMPOUND, H5Tget_size(type)));
  session.check(H5Tinsert(holder, "member", 0, type));
  return H5Tdetect_class(holder, H5T_VLEN) != 0 || H5Tdetect_class(holder, H5T_REFERENCE) != 0;
}

struct Box {
  std::vector<hsize_t> start;
  std::vector<hsize_t> lengths;
  std::int64_t elements = 1;
};

/// The largest box that starts at element `first` and holds up to `count` consecutive ones.
Box boxAt(std::span<const std::int64_t> shape, std::int64_t first, std::int64_t count) {
  Box box{std::vector<hsize_t>(shape.size()), std::vector<hsize_t>(shape.size(), 1)};
  bool wholeSoFar = true;
  for (std::size_t axis = shape.size(); axis-- > 0; first /= shape[axis]) {
    const std::int64_t start = first % shape[axis];
    box.start[axis] = static_cast<hsize_t>(start);
    if (!wholeSoFar) continue;
    const std::int64_t length = std::min(shape[axis] - start, count / box.elements);
    box.lengths[axis] = static_cast<hsize_t>(length);
    box.elements *= length;
    wholeSoFar = length == shape[axis];
  }
  return box;
}

void readElements(const Hdf5Session& session, hid_t dataset, std::span<const std::int64_t> shape,
                  std::int64_t elementBytes, std::int64_t first, std::span<std::byte> out) {
  // The library leaves out chunks that were never written, unless they have a fill value.
  std::ranges::fill(out, std::byte{0});
  const Hdf5Handle type = session.own(H5Dget_type(dataset));
  if (shape.empty()) {
    session.check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out.data()));
    return;
  }
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  while (!out.empty()) {
    const Box box = boxAt(shape, first, std::ssize(out) / elementBytes);
    session.check(H5Sselect_hyperslab(space, H5S_SELECT_SET, box.start.data(), nullptr,
                                      box.lengths.data(), nullptr));
    const Hdf5Handle memory = session.own(
        H5Screate_simple(static_cast<int>(box.lengths.size()), box.lengths.data(), nullptr));
    session.check(H5Dread(dataset, type, memory, space, H5P_DEFAULT, out.data()));
    first += box.elements;
    out = out.subspan(box.elements * elementBytes);
  }
}

class DatasetReader {
 public:
  DatasetReader(Hdf5Session& session, hid_t dataset, const std::string& path,
                const std::shared_ptr<Hdf5File>& file)
      : session_(session),
        dataset_(dataset),
        file_(file),
        type_(session.own(H5Dget_type(dataset))),
        creation_(session.own(H5Dget_create_plist(dataset))),
        elementBytes_(static_cast<std::int64_t>(H5Tget_size(type_))),
        info_{.name = path} {}

  StoredTensor read() {
    // Even asking a virtual dataset for its shape may open the files that it names.
    if (H5Pget_layout(creation_) == H5D_VIRTUAL || H5Pget_external_count(creation_) != 0) {
      fail("lies in other files, which are not followed; copy it into this one, as with h5py");
    }
    info_.type = dataTypeOf(session_, dataset_, type_);
    info_.typeName = info_.type != DataType::Other ? toString(info_.type) : nameOfOther(type_);
    info_.shape = shapeOf(session_, dataset_);
    checkShape(info_, file_->path());
    Extent values = info_.elements() > 0 ? locate() : Extent{};
    info_.storedBytes = values.size;
    return {std::move(info_), std::move(values)};
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw FileError(file_->path(), fmt::format("its dataset {} {}", inQuotes(info_.name), problem));
  }

  Extent locate() {
    if (elementBytes_ < 1 || elementBytes_ > limits::kHeaderBytes ||
        info_.elements() > limits::kExpandedBytes / elementBytes_) {
      fail(fmt::format("is beyond the limit of {} bytes, or of {} for an element",
                       limits::kExpandedBytes, limits::kHeaderBytes));
    }
    const std::int64_t cacheBytes = H5Pget_layout(creation_) == H5D_CHUNKED ? checkChunks() : 0;
    if (info_.type == DataType::Other && holdsPointers(session_, type_)) return variableValues();

    const std::int64_t size = info_.elements() * elementBytes_;
    const bool contiguous =
        H5Pget_layout(creation_) == H5D_CONTIGUOUS && H5Dget_storage_size(dataset_) > 0;
    if ((contiguous || H5Pget_layout(creation_) == H5D_COMPACT) &&
        std::cmp_not_equal(H5Dget_storage_size(dataset_), size)) {
      fail("has the wrong size for its shape");
    }
    Extent stored = contiguous ? contiguousValues(size) : libraryValues(cacheBytes);
    const bool swapped =
        info_.type != DataType::Other && isNumber(type_) && H5Tget_order(type_) == H5T_ORDER_BE;
    return swapped ? byteSwapped(std::move(stored), bytesOf(info_.type)) : stored;
  }

  Extent variableValues() {
    if (H5Tis_variable_str(type_) > 0) {
      if (auto strings = variableStrings(session_, dataset_)) return inMemory(std::move(*strings));
    }
    info_.note = "its values vary in length or are references, and are left out";
    return {};
  }

  Extent contiguousValues(std::int64_t size) const {
    const Extent& bytes = file_->bytes();
    const haddr_t offset = H5Dget_offset(dataset_);
    if (std::cmp_greater(offset, bytes.size - size)) fail("lies beyond the end of the file");
    return {bytes.source, bytes.offset + static_cast<std::int64_t>(offset), size};
  }

  /// For elements that only the library can find.
  Extent libraryValues(std::int64_t cacheBytes) const {
    const auto read = [file = file_, path = info_.name, shape = info_.shape, each = elementBytes_,
                       cacheBytes](std::int64_t first, std::span<std::byte> out) {
      file->use([&](const Hdf5Session& session) {
        readElements(session, file->dataset(session, path, cacheBytes), shape, each, first, out);
      });
    };
    return byElements(info_.elements(), elementBytes_, read);
  }

  /// Returns the size of a cache for the chunks that one row runs through, within reason.
  std::int64_t checkChunks() const {
    constexpr std::int64_t kLargestCache = std::int64_t{64} << 20;
    checkFilters();
    std::vector<hsize_t> chunk(info_.shape.size());
    const int rank = static_cast<int>(chunk.size());
    if (H5Pget_chunk(creation_, rank, chunk.data()) != rank) fail("has chunks of another rank");
    std::int64_t chunkBytes = elementBytes_;
    std::int64_t chunksAcross = 1;
    for (std::size_t axis = 0; axis < chunk.size(); ++axis) {
      if (chunk[axis] == 0 || std::cmp_greater(chunk[axis], limits::kChunkBytes / chunkBytes)) {
        fail(
            fmt::format("has chunks beyond the limit of {} bytes; 'h5repack -l CONTI -f NONE' "
                        "stores it plainly",
                        limits::kChunkBytes));
      }
      const auto length = static_cast<std::int64_t>(chunk[axis]);
      chunkBytes *= length;
      if (axis > 0) chunksAcross *= ceilDiv(info_.shape[axis], length);
    }
    // Twice as many, since threads read neighbouring pieces in any order.
    return chunkBytes *
           std::max<std::int64_t>(std::min(2 * chunksAcross, kLargestCache / chunkBytes), 1);
  }

  void checkFilters() const {
    const int count = session_.check(H5Pget_nfilters(creation_));
    for (int i = 0; i < count; ++i) {
      std::array<char, 64> name{};
      const H5Z_filter_t filter =
          session_.check(H5Pget_filter2(creation_, static_cast<unsigned>(i), nullptr, nullptr,
                                        nullptr, name.size() - 1, name.data(), nullptr));
      if (H5Zfilter_avail(filter) > 0) continue;
      fail(
          fmt::format("needs the HDF5 filter {} ({}); install its plug-in and name the folder in "
                      "HDF5_PLUGIN_PATH, or save the file with gzip",
                      inQuotes(name.data()), filter));
    }
  }

  Hdf5Session& session_;
  hid_t dataset_;
  const std::shared_ptr<Hdf5File>& file_;
  Hdf5Handle type_;
  Hdf5Handle creation_;
  std::int64_t elementBytes_;
  TensorInfo info_;
};

}  // namespace

StoredTensor readDataset(Hdf5Session& session, hid_t dataset, const std::string& path,
                         const std::shared_ptr<Hdf5File>& file) {
  return DatasetReader(session, dataset, path, file).read();
}

}  // namespace quantscope
