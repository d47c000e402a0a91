#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/output_file.h"

namespace quantscope {

/// A zip archive of uncompressed members, whose size is known before any is written: a local header
/// and the data of each, then the central directory and its end record (PKWARE's APPNOTE.TXT, 4.3).
class ZipFrame {
 public:
  struct Member {
    std::string name;
    std::int64_t bytes = 0;
  };

  /// Hands all bytes of a member to the sink, in order.
  using Producer = std::function<void(std::size_t member, const ByteSink& sink)>;

  /// An archive of `largeFrom` bytes or more is zip64.
  explicit ZipFrame(std::vector<Member> members, std::int64_t largeFrom = INT32_MAX);

  std::int64_t fileBytes() const;

  /// Sizes the file and fills it. Throws what the file and `produce` do.
  void writeTo(OutputFile& file, const Producer& produce) const;

 private:
  std::string header(std::size_t member, std::uint32_t checksum, bool inDirectory) const;
  std::string directory(std::span<const std::uint32_t> checksums) const;
  void place();

  std::vector<Member> members_;
  bool large_ = false;
  std::vector<std::int64_t> offsets_;  ///< Of each member's header, and last of the directory.
};

}  // namespace quantscope
