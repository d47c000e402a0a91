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
constexpr std::int64_t kBookmarksPerStream = 128;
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
  RecentCache<AccessPoint> bookmarks{384};  ///< Evenly spaced.
  RecentCache<AccessPoint> stops{64};       ///< Where reads ended.
};

std::shared_ptr<AccessPoints> sharedPlaces() {
  static const auto places = std::make_shared<AccessPoints>();
  return places;
}

class Inflater : public ByteSource {
 public:
  explicit Inflater(Deflated deflated)
      : deflated_(std::move(deflated)),
        spacing_(std::max(kLeastSpacing, deflated_.size / kBookmarksPerStream)) {}

  ~Inflater() override {
    places_->bookmarks.forget(this);
    places_->stops.forget(this);
  }

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    // One at a time: threads that read neighbouring pieces would only repeat each other's work.
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<AccessPoint> place = nearestPlace(offset);
    const std::int64_t end = offset + std::ssize(out);
    std::vector<std::byte> input(std::clamp(end - place->produced, kLeastInput, kPieceBytes));
    std::vector<std::byte> skipped(std::min(offset - place->produced, kPieceBytes));
    place->zlib.avail_in = 0;
    while (place->produced < end) {
      const std::int64_t at = place->produced;
      const std::int64_t count =
          std::min({kPieceBytes, spacing_ - at % spacing_, (at < offset ? offset : end) - at});
      advance(*place, input,
              at < offset ? std::span(skipped).first(count) : out.subspan(at - offset, count));
      if (place->produced % spacing_ == 0 && place->produced < deflated_.size) {
        places_->bookmarks.put(this, place->produced, std::make_shared<AccessPoint>(*place));
      }
    }
    if (end < deflated_.size) {
      places_->stops.put(this, end, place);
    } else if (place->crc != deflated_.crc) {
      fail("fails its checksum");
    }
  }

 private:
  std::shared_ptr<AccessPoint> nearestPlace(std::int64_t offset) const {
    std::shared_ptr<const AccessPoint> best = places_->bookmarks.find(this, 0, offset);
    if (auto stop = places_->stops.find(this, best ? best->produced : 0, offset)) best = stop;
    return best ? std::make_shared<AccessPoint>(*best) : std::make_shared<AccessPoint>();
  }

  /// Fills `out`. What is left of `input` stays there for the next call.
  void advance(AccessPoint& place, std::span<std::byte> input, std::span<std::byte> out) const {
    z_stream& zlib = place.zlib;
    zlib.next_out = reinterpret_cast<Bytef*>(out.data());
    zlib.avail_out = static_cast<uInt>(out.size());
    while (zlib.avail_out > 0) {
      if (zlib.avail_in == 0) {
        const auto next =
            input.first(std::min(std::ssize(input), deflated_.stream.size - place.consumed));
        deflated_.stream.read(place.consumed, next);
        zlib.next_in = reinterpret_cast<Bytef*>(next.data());
        zlib.avail_in = static_cast<uInt>(next.size());
      }
      const uInt offered = zlib.avail_in;
      const int status = inflate(&zlib, Z_NO_FLUSH);
      place.consumed += offered - zlib.avail_in;
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && (status != Z_STREAM_END || zlib.avail_out > 0)) {
        fail("cannot be decompressed");
      }
    }
    place.crc = crc32_z(place.crc, reinterpret_cast<const Bytef*>(out.data()), out.size());
    place.produced += std::ssize(out);
  }

  [[noreturn]] void fail(const char* problem) const {
    throw FileError(deflated_.file, fmt::format("is damaged: its member {} {}; download or copy it "
                                                "again",
                                                inQuotes(deflated_.member), problem));
  }

  Deflated deflated_;
  std::int64_t spacing_;
  std::shared_ptr<AccessPoints> places_ = sharedPlaces();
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
