#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/input_file.h"
#include "kernels/range.h"

namespace quantscope::onnx {

/// A Protocol Buffers message whose size is known before its large parts are read or computed.
class WireMessage {
 public:
  /// Bytes at hand, and then either bytes to copy or a gap of `rest.size`.
  struct Piece {
    std::string literal;
    Extent rest;
    std::optional<std::size_t> gap;  ///< The caller's number for it.
  };

  WireMessage& number(std::uint32_t field, std::int64_t value);
  WireMessage& text(std::uint32_t field, std::string_view bytes);
  WireMessage& message(std::uint32_t field, const WireMessage& content);

  /// These add bytes without a field's key.
  WireMessage& append(const WireMessage& other);
  WireMessage& copy(const Extent& bytes);
  WireMessage& gap(std::size_t number, std::int64_t size);

  std::int64_t size() const { return size_; }
  const std::vector<Piece>& pieces() const { return pieces_; }

 private:
  void add(Piece piece);

  std::vector<Piece> pieces_;
  std::int64_t size_ = 0;
};

/// Changes to a file of nested messages. A field is known by the range of its value.
class WireEdits {
 public:
  /// Puts any number of whole fields in the place of one.
  void replace(Range value, WireMessage fields) { edits_[value.begin].fields = std::move(fields); }

  /// Gives a field another message.
  void change(Range value, WireMessage content) {
    edits_[value.begin].content = std::move(content);
  }

  /// Puts fields before those of a message.
  void prepend(Range value, const WireMessage& fields) { edits_[value.begin].first.append(fields); }

  /// Every other byte stays, but for the lengths of the messages around a change. Throws FileError.
  WireMessage appliedTo(const std::shared_ptr<const InputFile>& file) const;

 private:
  struct Edit {
    std::optional<WireMessage> fields;
    std::optional<WireMessage> content;
    WireMessage first;
  };

  WireMessage appliedTo(const std::shared_ptr<const InputFile>& file, Range message) const;

  std::map<std::int64_t, Edit> edits_;
};

}  // namespace quantscope::onnx
