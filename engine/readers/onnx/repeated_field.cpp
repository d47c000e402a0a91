#include "engine/readers/onnx/repeated_field.h"

#include <cstring>
#include <optional>
#include <vector>

#include "engine/errors.h"
#include "engine/io/views.h"

namespace quantscope {
namespace {

constexpr std::int64_t kNumbersPerAccessPoint = 16'384;

/// Gives the numbers in turn. A copy goes on from the same place.
struct FieldCursor {
  RepeatedField field;
  Range run;  ///< What is left of the latest occurrence of the field.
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

}  // namespace

Extent repeatedNumbers(const std::shared_ptr<const InputFile>& file, ByteReader& bytes,
                       Range message, RepeatedField field) {
  FieldCursor cursor{field, {message.begin, message.begin}, message.end};
  if (!cursor.nextRun(bytes)) return {file, 0, 0};
  // One run of floats is the array already.
  if (FieldCursor rest = cursor; field.type != WireType::varint && !rest.nextRun(bytes)) {
    return {file, cursor.run.begin, cursor.run.size()};
  }
  std::vector<FieldCursor> accessPoints{cursor};
  std::int64_t count = 0;
  while (cursor.next(bytes)) {
    if (++count % kNumbersPerAccessPoint == 0) accessPoints.push_back(cursor);
  }
  const auto read = [file, accessPoints](std::int64_t first, std::span<std::byte> out) {
    FieldCursor at = accessPoints[first / kNumbersPerAccessPoint];
    ByteReader reader({file, 0, at.messageEnd}, file->path());
    for (std::int64_t skipped = first % kNumbersPerAccessPoint; !out.empty();) {
      const std::optional<std::uint64_t> number = at.next(reader);
      if (!number) throw FileError(file->path(), "changed while it was open; open it again");
      if (skipped-- > 0) continue;
      std::memcpy(out.data(), &*number, at.field.width);
      out = out.subspan(at.field.width);
    }
  };
  return byElements(count, field.width, read);
}

}  // namespace quantscope
