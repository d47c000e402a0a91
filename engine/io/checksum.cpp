#include "engine/io/checksum.h"

#include <tbb/parallel_for.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "engine/io/input_file.h"

namespace quantscope {

std::uint32_t crc32Of(const std::filesystem::path& path, Task& task) {
  constexpr std::int64_t kPieceSize = std::int64_t{1} << 20;
  constexpr int kPiecesAtOnce = 128;
  const InputFile file(path);
  uLong whole = 0;
  for (std::int64_t start = 0; start < file.size(); start += kPiecesAtOnce * kPieceSize) {
    task.advance(0);
    std::array<std::pair<uLong, z_off_t>, kPiecesAtOnce> pieces{};
    tbb::parallel_for(0, kPiecesAtOnce, [&](int piece) {
      const std::string bytes = file.peek(start + piece * kPieceSize, kPieceSize);
      pieces[piece] = {crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()),
                       std::ssize(bytes)};
    });
    for (const auto& [checksum, length] : pieces) whole = crc32_combine(whole, checksum, length);
  }
  return static_cast<std::uint32_t>(whole);
}

}  // namespace quantscope
