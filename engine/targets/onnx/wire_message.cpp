#include "engine/targets/onnx/wire_message.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <utility>

#include "engine/readers/onnx/wire_reader.h"

namespace quantscope::onnx {
namespace {

/// A field's key, and its number or its length.
std::string headOf(std::uint32_t field, WireType type, std::int64_t number) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, field << 3 | static_cast<std::uint32_t>(type));
  protozero::add_varint_to_buffer(&bytes, static_cast<std::uint64_t>(number));
  return bytes;
}

}  // namespace

WireMessage& WireMessage::number(std::uint32_t field, std::int64_t value) {
  add({headOf(field, WireType::varint, value)});
  return *this;
}

WireMessage& WireMessage::text(std::uint32_t field, std::string_view bytes) {
  add({headOf(field, WireType::length_delimited, std::ssize(bytes)).append(bytes)});
  return *this;
}

WireMessage& WireMessage::message(std::uint32_t field, const WireMessage& content) {
  add({headOf(field, WireType::length_delimited, content.size())});
  return append(content);
}

WireMessage& WireMessage::append(const WireMessage& other) {
  for (const Piece& piece : other.pieces_) add(piece);
  return *this;
}

WireMessage& WireMessage::copy(const Extent& bytes) {
  add({.rest = bytes});
  return *this;
}

WireMessage& WireMessage::gap(std::size_t number, std::int64_t size) {
  add({.rest = {.size = size}, .gap = number});
  return *this;
}

void WireMessage::add(Piece piece) {
  size_ += std::ssize(piece.literal) + piece.rest.size;
  if (!pieces_.empty() && !pieces_.back().gap) {
    Piece& last = pieces_.back();
    if (last.rest.size == 0) {
      last = {std::move(last.literal) + piece.literal, std::move(piece.rest), piece.gap};
      return;
    }
    if (piece.literal.empty() && piece.rest.source == last.rest.source &&
        piece.rest.offset == last.rest.offset + last.rest.size) {
      last.rest.size += piece.rest.size;
      return;
    }
  }
  pieces_.push_back(std::move(piece));
}

WireMessage WireEdits::appliedTo(const std::shared_ptr<const InputFile>& file) const {
  return appliedTo(file, {0, file->size()});
}

WireMessage WireEdits::appliedTo(const std::shared_ptr<const InputFile>& file,
                                 Range message) const {
  WireMessage result;
  ByteReader bytes(file);
  std::int64_t start = message.begin;
  for (WireReader fields(bytes, message); fields.next(); start = fields.value().end) {
    const Range value = fields.value();
    const auto next = edits_.lower_bound(value.begin);
    const Edit* own = next != edits_.end() && next->first == value.begin ? &next->second : nullptr;
    if (own && own->fields) {
      result.append(*own->fields);
    } else if (own && own->content) {
      result.message(fields.field(), *own->content);
    } else if (next != edits_.end() && next->first < value.end) {
      WireMessage content = own ? own->first : WireMessage();
      result.message(fields.field(), content.append(appliedTo(file, fields.message())));
    } else {
      result.copy({file, start, value.end - start});
    }
  }
  return result;
}

}  // namespace quantscope::onnx
