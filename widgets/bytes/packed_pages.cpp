#include "widgets/bytes/packed_pages.h"

#include <algorithm>

namespace quantscope {
namespace {

constexpr std::int64_t kPageBytes = 4096;
constexpr std::int64_t kPageWeights = 1024;

/// Far more than a screen shows. Beyond it all pages go, and those in sight come again.
constexpr std::size_t kMostPages = 512;

}  // namespace

void PackedPages::setResult(ResultPointer result, std::shared_ptr<const Layout> layout) {
  if (result == result_) return;
  result_ = std::move(result);
  layout_ = std::move(layout);
  bytes_.clear();
  weights_.clear();
  awaitedPlanes_.clear();
  awaitingWeights_ = false;
  failure_.clear();
  emit resultChanged();
}

std::optional<std::uint8_t> PackedPages::byteAt(int plane, std::int64_t offset) {
  if (!layout_) return std::nullopt;
  const std::int64_t size = layout_->planes()[static_cast<std::size_t>(plane)].bytes;
  if (offset < 0 || offset >= size) return std::nullopt;
  const std::int64_t start = offset - offset % kPageBytes;
  if (const auto page = bytes_.find({plane, start}); page != bytes_.end()) {
    return std::to_integer<std::uint8_t>(page->second[static_cast<std::size_t>(offset - start)]);
  }
  if (failure_.isEmpty() && awaitedPlanes_.insert(plane).second) {
    emit bytesWanted(plane, {start, std::min(start + kPageBytes, size)});
  }
  return std::nullopt;
}

std::optional<PackedPages::Weight> PackedPages::weightAt(std::int64_t weight) {
  if (!layout_ || weight < 0 || weight >= layout_->matrix().size()) return std::nullopt;
  const std::int64_t start = weight - weight % kPageWeights;
  if (const auto page = weights_.find(start); page != weights_.end()) {
    const auto at = static_cast<std::size_t>(weight - start);
    return Weight{page->second.originals[at], page->second.readings[at]};
  }
  if (failure_.isEmpty() && !std::exchange(awaitingWeights_, true)) {
    emit weightsWanted({start, std::min(start + kPageWeights, layout_->matrix().size())});
  }
  return std::nullopt;
}

void PackedPages::add(BytePage page) {
  if (bytes_.size() >= kMostPages) bytes_.clear();
  awaitedPlanes_.erase(page.plane);
  bytes_[{page.plane, page.range.begin}] = std::move(page.bytes);
  emit arrived();
}

void PackedPages::add(WeightPage page) {
  if (weights_.size() >= kMostPages) weights_.clear();
  awaitingWeights_ = false;
  const std::int64_t start = page.range.begin;
  weights_[start] = std::move(page);
  emit arrived();
}

void PackedPages::fail(const QString& message) {
  failure_ = message;
  emit failed();
}

}  // namespace quantscope
