#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/io/byte_source.h"
#include "kernels/range.h"

namespace quantscope {

/// `count` elements that `fill(first, out)` computes as they are read. `out` is a span of at most
/// 2^16 elements.
template <typename Element, typename Fill>
Extent computed(std::int64_t count, Fill fill) {
  static constexpr std::int64_t kEach = sizeof(Element);
  static constexpr std::int64_t kPieceElements = std::int64_t{1} << 16;

  struct Source : ByteSource {
    explicit Source(Fill function) : fill(std::move(function)) {}

    void read(std::int64_t offset, std::span<std::byte> out) const override {
      std::vector<Element> piece;
      while (!out.empty()) {
        const std::int64_t skipped = offset % kEach;
        piece.resize(std::min(ceilDiv(skipped + std::ssize(out), kEach), kPieceElements));
        fill(offset / kEach, std::span(piece));
        const auto bytes = std::as_bytes(std::span(piece)).subspan(skipped);
        const std::size_t size = std::min(bytes.size(), out.size());
        std::memcpy(out.data(), bytes.data(), size);
        offset += static_cast<std::int64_t>(size);
        out = out.subspan(size);
      }
    }

    Fill fill;
  };
  return {std::make_shared<Source>(std::move(fill)), 0, count * kEach};
}

/// Owns `elements`, a string or a vector.
template <typename Elements>
Extent inMemory(Elements elements) {
  const std::int64_t count = std::ssize(elements);
  return computed<typename Elements::value_type>(
      count, [elements = std::move(elements)](std::int64_t first, auto out) {
        std::copy_n(elements.begin() + first, out.size(), out.begin());
      });
}

/// The elements `first` to `first + count` of `bytes`.
template <typename Element>
std::vector<Element> elementsOf(const Extent& bytes, std::int64_t first, std::int64_t count) {
  std::vector<Element> elements(static_cast<std::size_t>(count));
  bytes.read(first * std::int64_t{sizeof(Element)}, std::as_writable_bytes(std::span(elements)));
  return elements;
}

}  // namespace quantscope
