#include "engine/io/views.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "engine/io/recent_cache.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

class ElementSource : public ByteSource {
 public:
  ElementSource(std::int64_t width, ElementReader reader)
      : width_(width), reader_(std::move(reader)) {}

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    const std::int64_t lead = offset % width_;
    if (lead == 0 && std::ssize(out) % width_ == 0) return reader_(offset / width_, out);
    std::vector<std::byte> whole(roundUp(lead + std::ssize(out), width_));
    reader_(offset / width_, whole);
    std::copy_n(whole.begin() + lead, out.size(), out.begin());
  }

 private:
  std::int64_t width_;
  ElementReader reader_;
};

/// The most that is read from the storage at once.
constexpr std::int64_t kWindowBytes = 1'048'576;
/// Reading over a gap of this size costs about as much as another read.
constexpr std::int64_t kGapBytes = 16'384;
/// A row of this size is worth a read of its own.
constexpr std::int64_t kLongRowBytes = 4'096;
constexpr std::int64_t kCacheLine = 64;
/// A few rows of a transposed matrix lie all over its storage, so small reads share a large one.
constexpr std::int64_t kBandBytes = 33'554'432;
constexpr std::int64_t kLocalBytes = 4 * kWindowBytes;

/// Steps are in bytes. The bytes of an element form an axis like any other.
struct Axis {
  std::int64_t count;
  std::int64_t sourceStep;
  std::int64_t targetStep;
};
using Axes = std::vector<Axis>;

std::int64_t reachOf(const Axes& axes) {
  std::int64_t reach = 1;
  for (const Axis& axis : axes) reach += (axis.count - 1) * axis.sourceStep;
  return reach;
}

/// A run of a fixed size becomes one instruction.
template <typename Size>
void copyRuns(const Axis& axis, Size run, const std::byte* from, std::byte* to) {
  const auto [count, sourceStep, targetStep] = axis;  // Or each write might change them.
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * targetStep, from + i * sourceStep, run);
  }
}

/// The last axis is a run of bytes on both sides.
void copyBox(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  const Axis& axis = axes.front();
  const auto run = static_cast<std::size_t>(axes.back().count);
  if (axes.size() == 1) {
    std::memcpy(to, from, run);
  } else if (axes.size() > 2) {
    for (std::int64_t i = 0; i < axis.count; ++i) {
      copyBox(axes.subspan(1), from + i * axis.sourceStep, to + i * axis.targetStep);
    }
  } else if (run == 2) {
    copyRuns(axis, std::integral_constant<std::size_t, 2>(), from, to);
  } else if (run == 4) {
    copyRuns(axis, std::integral_constant<std::size_t, 4>(), from, to);
  } else {
    copyRuns(axis, run, from, to);
  }
}

using Bands = RecentCache<std::vector<std::byte>>;

std::shared_ptr<Bands> sharedBands() {
  static const auto bands = std::make_shared<Bands>(3);
  return bands;
}

class StridedSource : public ByteSource {
 public:
  StridedSource(Extent storage, Axes axes, std::int64_t size)
      : storage_(std::move(storage)), axes_(std::move(axes)), size_(size) {}
  ~StridedSource() override { bands_->forget(this); }

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    if (size_ <= kWindowBytes || isLocal() || std::ssize(out) >= std::min(size_, kBandBytes)) {
      gather(offset, out);
      return;
    }
    while (!out.empty()) {
      const std::int64_t lead = offset % kBandBytes;
      const auto band = bandAt(offset - lead);
      const std::int64_t count = std::min(std::ssize(out), std::ssize(*band) - lead);
      std::copy_n(band->begin() + lead, count, out.begin());
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  /// Whether bytes move only within small parts, as the rows of an attention head do.
  bool isLocal() const {
    const Axis& outer = axes_.front();
    return outer.targetStep <= kLocalBytes && reachOf(axes_) <= outer.count * outer.sourceStep;
  }

  std::shared_ptr<const std::vector<std::byte>> bandAt(std::int64_t start) const {
    const std::scoped_lock lock(mutex_);
    if (auto known = bands_->find(this, start, start)) return known;
    auto band = std::make_shared<std::vector<std::byte>>(std::min(kBandBytes, size_ - start));
    gather(start, *band);
    bands_->put(this, start, band);
    return band;
  }

  /// Cuts the range into boxes, at most two for each axis.
  void gather(std::int64_t offset, std::span<std::byte> out) const {
    std::vector<std::byte> window;
    while (!out.empty()) {
      std::int64_t start = 0;
      for (const Axis& axis : axes_) start += indexAt(axis, offset) * axis.sourceStep;
      const auto outer = std::ranges::find_if(axes_, [&](const Axis& axis) {
        return offset % axis.targetStep == 0 && axis.targetStep <= std::ssize(out);
      });
      Axes box(outer, axes_.end());
      box[0].count =
          std::min(outer->count - indexAt(*outer, offset), std::ssize(out) / outer->targetStep);
      const std::int64_t bytes = box[0].count * outer->targetStep;
      fetch(box, start, out.data(), window);
      offset += bytes;
      out = out.subspan(bytes);
    }
  }

  static std::int64_t indexAt(const Axis& axis, std::int64_t offset) {
    return offset / axis.targetStep % axis.count;
  }

  /// Halves the box along its longest step until it is compact enough to read at once. The storage
  /// is so read forwards, which suits a compressed one.
  void fetch(Axes& box, std::int64_t start, std::byte* to, std::vector<std::byte>& window) const {
    Axis& widest = *std::ranges::max_element(
        box, {}, [](const Axis& axis) { return axis.count > 1 ? axis.sourceStep : -1; });
    const std::int64_t count = widest.count;
    const std::int64_t reach = reachOf(box);
    const std::int64_t gap = count * widest.sourceStep - reach;
    const std::int64_t piece = widest.sourceStep - gap;
    const std::int64_t pitch = (ceilDiv(piece, kCacheLine) | 1) * kCacheLine;
    if (count > 1 && gap >= 0 && piece >= kLongRowBytes && count * pitch <= kWindowBytes) {
      // Rows an odd number of cache lines apart do not evict each other as a column is copied.
      if (std::ssize(window) < count * pitch) window.resize(count * pitch);
      for (std::int64_t i = 0; i < count; ++i) {
        storage_.read(start + i * widest.sourceStep, std::span(window).subspan(i * pitch, piece));
      }
      const std::int64_t step = std::exchange(widest.sourceStep, pitch);
      copyBox(box, window.data(), to);
      widest.sourceStep = step;
      return;
    }
    if (reach <= kWindowBytes && (count == 1 || gap <= kGapBytes)) {
      if (std::ssize(window) < reach) window.resize(reach);
      storage_.read(start, std::span(window).first(reach));
      copyBox(box, window.data(), to);
      return;
    }
    const std::int64_t half = count / 2;
    widest.count = half;
    fetch(box, start, to, window);
    widest.count = count - half;
    fetch(box, start + half * widest.sourceStep, to + half * widest.targetStep, window);
    widest.count = count;
  }

  Extent storage_;
  Axes axes_;  ///< Outermost first.
  std::int64_t size_;
  std::shared_ptr<Bands> bands_ = sharedBands();
  mutable std::mutex mutex_;
};

}  // namespace

Extent byElements(std::int64_t count, std::int64_t width, ElementReader reader) {
  return {std::make_shared<ElementSource>(width, std::move(reader)), 0, count * width};
}

Extent byteSwapped(Extent bytes, int width) {
  if (width <= 1) return bytes;
  return byElements(bytes.size / width, width, [bytes, width](std::int64_t first, auto out) {
    bytes.read(first * width, out);
    for (auto at = out.begin(); at != out.end(); at += width) std::reverse(at, at + width);
  });
}

std::vector<std::int64_t> columnMajorStrides(std::span<const std::int64_t> shape) {
  std::vector<std::int64_t> strides;
  std::int64_t stride = 1;
  for (const std::int64_t length : shape) {
    strides.push_back(stride);
    stride *= length;
  }
  return strides;
}

std::optional<Extent> rowMajor(const Extent& storage, const Strided& array) {
  if (array.strides.size() != array.shape.size()) return std::nullopt;
  if (array.elementBytes == 0 || std::ranges::count(array.shape, 0) > 0) {
    return Extent{storage.source, storage.offset, 0};
  }
  const std::int64_t available = storage.size / array.elementBytes;
  if (array.offset < 0 || array.offset >= available) return std::nullopt;

  std::int64_t room = available - array.offset - 1;
  std::int64_t size = array.elementBytes;
  Axes axes{{array.elementBytes, 1, 1}};
  for (std::size_t i = array.shape.size(); i-- > 0;) {
    const std::int64_t count = array.shape[i];
    if (count == 1) continue;
    if (array.strides[i] < 0 || array.strides[i] > room / (count - 1)) return std::nullopt;
    room -= array.strides[i] * (count - 1);
    const std::int64_t step = array.strides[i] * array.elementBytes;
    if (step == axes.front().count * axes.front().sourceStep) {
      axes.front().count *= count;
    } else {
      axes.insert(axes.begin(), {count, step, size});
    }
    size *= count;
  }
  Extent used{storage.source, storage.offset + array.offset * array.elementBytes, reachOf(axes)};
  if (axes.size() == 1) return used;
  return Extent{std::make_shared<StridedSource>(std::move(used), std::move(axes), size), 0, size};
}

}  // namespace quantscope
