#include "engine/readers/hdf5/hdf5_values.h"

#include <algorithm>
#include <utility>

#include "kernels/range.h"

namespace quantscope {
namespace {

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

}  // namespace

Hdf5Values::Hdf5Values(std::shared_ptr<Hdf5File> file, Dataset dataset)
    : file_(std::move(file)), dataset_(std::move(dataset)) {}

void Hdf5Values::read(std::int64_t offset, std::span<std::byte> out) const {
  const std::int64_t each = dataset_.elementBytes;
  const std::int64_t first = offset / each;
  const std::int64_t count = ceilDiv(offset + std::ssize(out), each) - first;
  file_->use([&](const Hdf5Session& session) {
    if (count * each == std::ssize(out)) return readElements(session, first, count, out.data());
    std::vector<std::byte> whole(static_cast<std::size_t>(count * each));
    readElements(session, first, count, whole.data());
    std::copy_n(whole.begin() + offset % each, out.size(), out.begin());
  });
}

void Hdf5Values::readElements(const Hdf5Session& session, std::int64_t first, std::int64_t count,
                              std::byte* out) const {
  // The library leaves out chunks that were never written, unless they have a fill value.
  std::fill_n(out, count * dataset_.elementBytes, std::byte{0});
  const hid_t dataset = file_->dataset(session, dataset_.path, dataset_.cacheBytes);
  const Hdf5Handle type = session.own(H5Dget_type(dataset));
  if (dataset_.shape.empty()) {
    session.check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out));
    return;
  }
  const Hdf5Handle space = session.own(H5Dget_space(dataset));
  while (count > 0) {
    const Box box = boxAt(dataset_.shape, first, count);
    session.check(H5Sselect_hyperslab(space, H5S_SELECT_SET, box.start.data(), nullptr,
                                      box.lengths.data(), nullptr));
    const Hdf5Handle memory = session.own(
        H5Screate_simple(static_cast<int>(box.lengths.size()), box.lengths.data(), nullptr));
    session.check(H5Dread(dataset, type, memory, space, H5P_DEFAULT, out));
    first += box.elements;
    count -= box.elements;
    out += box.elements * dataset_.elementBytes;
  }
}

}  // namespace quantscope
