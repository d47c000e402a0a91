#include "engine/readers/onnx/repeated_field.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "engine/errors.h"

namespace quantscope {
namespace {

constexpr std::int64_t kNumbersPerBookmark = 16'384;

/// Gives the numbers in turn. A copy goes on from the same place.
struct Cursor {
  RepeatedField field;
  WireRange run;  ///< What is left of the latest occurrence of the field.
  std::int64_t messageEnd;

  /// False if the field does not occur again.
  bool nextRun(ByteReader& bytes) {
    for (WireReader fields(bytes, {run.end, messageEnd}); fields.next();) {
      if (fields.field() != field.number) continue;
      run = fields.type() == field.type ? fields.value() : fields.message();
      return true;
    }
    return false;
  }

  std::optional<std::uint64_t> next(ByteReader& bytes) {
    while (run.begin == run.end) {
      if (!nextRun(bytes)) return std::nullopt;
    }
    bytes.seek(run.begin);
    const std::uint64_t number = WireReader::readNumber(bytes, field.type, run.end);
    run.begin = bytes.position();
    return number;
  }
};

class RepeatedSource : public ByteSource {
 public:
  RepeatedSource(std::shared_ptr<const InputFile> file, std::vector<Cursor> bookmarks)
      : file_(std::move(file)), bookmarks_(std::move(bookmarks)) {}

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    const std::int64_t width = bookmarks_.front().field.width;
    Cursor cursor = bookmarks_[offset / (width * kNumbersPerBookmark)];
    std::int64_t lead = offset % (width * kNumbersPerBookmark);
    ByteReader bytes({file_, 0, cursor.messageEnd}, file_->path());
    while (!out.empty()) {
      const std::optional<std::uint64_t> number = cursor.next(bytes);
      if (!number) throw FileError(file_->path(), "changed while it was open; open it again");
      const std::int64_t skipped = std::min(lead, width);
      const std::int64_t count = std::min(width - skipped, std::ssize(out));
      std::memcpy(out.data(), reinterpret_cast<const std::byte*>(&*number) + skipped, count);
      lead -= skipped;
      out = out.subspan(count);
    }
  }

 private:
  std::shared_ptr<const InputFile> file_;
  std::vector<Cursor> bookmarks_;
};

}  // namespace

Extent repeatedNumbers(const std::shared_ptr<const InputFile>& file, ByteReader& bytes,
                       WireRange message, RepeatedField field) {
  Cursor cursor{field, {message.begin, message.begin}, message.end};
  if (!cursor.nextRun(bytes)) return {file, 0, 0};
  // One run of floats is the array already.
  if (Cursor rest = cursor; field.type != WireType::varint && !rest.nextRun(bytes)) {
    return {file, cursor.run.begin, cursor.run.end - cursor.run.begin};
  }
  std::vector<Cursor> bookmarks{cursor};
  std::int64_t count = 0;
  while (cursor.next(bytes)) {
    if (++count % kNumbersPerBookmark == 0) bookmarks.push_back(cursor);
  }
  return {std::make_shared<RepeatedSource>(file, std::move(bookmarks)), 0, count * field.width};
}

}  // namespace quantscope
