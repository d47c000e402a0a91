#include "engine/io/inflater.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/io/recent_cache.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::int64_t kPieceBytes = 262'144;
constexpr std::int64_t kLeastInput = 4096;
constexpr std::int64_t kLeastSpacing = 1'048'576;
constexpr std::int64_t kPointsPerStream = 128;
constexpr std::int64_t kBestRatio = 1032;  ///< Deflate spends at least two bits on 258 bytes.

/// A place in a stream with all that zlib needs to go on from there, about 40 KiB.
struct AccessPoint {
  AccessPoint() {
    if (inflateInit2(&zlib, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  AccessPoint(const AccessPoint& other)
      : consumed(other.consumed), produced(other.produced), crc(other.crc) {
    if (inflateCopy(&zlib, const_cast<z_stream*>(&other.zlib)) != Z_OK) throw std::bad_alloc();
  }
  AccessPoint& operator=(const AccessPoint&) = delete;
  ~AccessPoint() { inflateEnd(&zlib); }

  z_stream zlib{};
  std::int64_t consumed = 0;
  std::int64_t produced = 0;
  uLong crc = 0;
};

struct AccessPoints {
  RecentCache<AccessPoint> spaced{384};
  RecentCache<AccessPoint> readEnds{64};
};

std::shared_ptr<AccessPoints> sharedAccessPoints() {
  static const auto points = std::make_shared<AccessPoints>();
  return points;
}

class Inflater : public ByteSource {
 public:
  explicit Inflater(Deflated deflated)
      : deflated_(std::move(deflated)),
        spacing_(std::max(kLeastSpacing, deflated_.size / kPointsPerStream)) {}

  ~Inflater() override {
    points_->spaced.forget(this);
    points_->readEnds.forget(this);
  }

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    // One at a time: threads that read neighbouring pieces would only repeat each other's work.
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<AccessPoint> point = nearestPoint(offset);
    const std::int64_t end = offset + std::ssize(out);
    std::vector<std::byte> input(std::clamp(end - point->produced, kLeastInput, kPieceBytes));
    std::vector<std::byte> skipped(std::min(offset - point->produced, kPieceBytes));
    point->zlib.avail_in = 0;
    while (point->produced < end) {
      const std::int64_t at = point->produced;
      const std::int64_t count =
          std::min({kPieceBytes, spacing_ - at % spacing_, (at < offset ? offset : end) - at});
      advance(*point, input,
              at < offset ? std::span(skipped).first(count) : out.subspan(at - offset, count));
      if (point->produced % spacing_ == 0 && point->produced < deflated_.size) {
        points_->spaced.put(this, point->produced, std::make_shared<AccessPoint>(*point));
      }
    }
    if (end < deflated_.size) {
      points_->readEnds.put(this, end, point);
    } else if (point->crc != deflated_.crc) {
      fail("fails its checksum");
    }
  }

 private:
  std::shared_ptr<AccessPoint> nearestPoint(std::int64_t offset) const {
    std::shared_ptr<const AccessPoint> best = points_->spaced.find(this, 0, offset);
    if (auto readEnd = points_->readEnds.find(this, best ? best->produced : 0, offset))
      best = readEnd;
    return best ? std::make_shared<AccessPoint>(*best) : std::make_shared<AccessPoint>();
  }

  /// Fills `out`. What is left of `input` stays there for the next call.
  void advance(AccessPoint& point, std::span<std::byte> input, std::span<std::byte> out) const {
    z_stream& zlib = point.zlib;
    zlib.next_out = reinterpret_cast<Bytef*>(out.data());
    zlib.avail_out = static_cast<uInt>(out.size());
    while (zlib.avail_out > 0) {
      if (zlib.avail_in == 0) {
        const auto next =
            input.first(std::min(std::ssize(input), deflated_.stream.size - point.consumed));
        deflated_.stream.read(point.consumed, next);
        zlib.next_in = reinterpret_cast<Bytef*>(next.data());
        zlib.avail_in = static_cast<uInt>(next.size());
      }
      const uInt offered = zlib.avail_in;
      const int status = inflate(&zlib, Z_NO_FLUSH);
      point.consumed += offered - zlib.avail_in;
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && (status != Z_STREAM_END || zlib.avail_out > 0)) {
        fail("cannot be decompressed");
      }
    }
    point.crc = crc32_z(point.crc, reinterpret_cast<const Bytef*>(out.data()), out.size());
    point.produced += std::ssize(out);
  }

  [[noreturn]] void fail(const char* problem) const {
    throw FileError(deflated_.file, fmt::format("is damaged: its member {} {}; download or copy it "
                                                "again",
                                                inQuotes(deflated_.member), problem));
  }

  Deflated deflated_;
  std::int64_t spacing_;
  std::shared_ptr<AccessPoints> points_ = sharedAccessPoints();
  mutable std::mutex mutex_;
};

}  // namespace

Extent inflated(Deflated deflated) {
  const std::int64_t size = deflated.size;
  if (size < 0 || size > limits::kExpandedBytes) {
    throw FileError(deflated.file,
                    fmt::format("its member {} would decompress to more than the limit of {} bytes",
                                inQuotes(deflated.member), limits::kExpandedBytes));
  }
  if (size / kBestRatio > deflated.stream.size) {
    throw FileError(deflated.file,
                    fmt::format("is damaged: its member {} claims {} bytes, which {} compressed "
                                "bytes cannot hold",
                                inQuotes(deflated.member), size, deflated.stream.size));
  }
  return {std::make_shared<Inflater>(std::move(deflated)), 0, size};
}

}  // namespace quantscope
