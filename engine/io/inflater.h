#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "engine/io/byte_source.h"

namespace quantscope {

/// A raw deflate stream, and what its archive says of the result.
struct Deflated {
  Extent stream;
  std::int64_t size = 0;
  std::uint32_t crc = 0;
  std::filesystem::path file;  ///< For messages.
  std::string member;          ///< For messages.
};

/// Random access by saved states of the decompressor, as in zlib's examples/zran.c. A read goes on
/// from where an earlier one ended, or from the nearest of some evenly spaced access points; all
/// streams together keep under 20 MiB of these. The read that reaches the end checks the CRC.
/// Throws FileError at once if the size is impossible or beyond the limit.
Extent inflated(Deflated deflated);

}  // namespace quantscope
