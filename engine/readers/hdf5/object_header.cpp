#include "engine/readers/hdf5/object_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>

namespace quantscope::hdf5 {
namespace {

using namespace std::string_view_literals;

/// Thrown for whatever the library has to judge.
struct Unusual {};

void expect(bool usual) {
  if (!usual) throw Unusual();
}

/// Bob Jenkins's lookup3, which ends every block of a header.
std::uint32_t checksumOf(std::string_view bytes) {
  std::array<std::uint32_t, 3> state{};
  state.fill(0xDEADBEEF + static_cast<std::uint32_t>(bytes.size()));
  while (true) {
    std::array<std::uint32_t, 3> words{};
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(words.data()), sizeof words));
    for (std::size_t i = 0; i < 3; ++i) state[i] += words[i];
    if (bytes.empty()) break;
    for (std::size_t i = 0; const int turn : {4, 6, 8, 16, 19, 4}) {
      std::uint32_t& last = state[(i + 2) % 3];
      state[i % 3] = (state[i % 3] - last) ^ std::rotl(last, turn);
      last += state[++i % 3];
    }
  }
  for (std::size_t i = 1; const int turn : {14, 11, 25, 16, 4, 14, 24}) {
    const std::uint32_t last = state[i % 3];
    std::uint32_t& own = state[++i % 3];
    own = (own ^ last) - std::rotl(last, turn);
  }
  return state[2];
}

struct Fields {
  std::string_view rest;

  std::string_view take(std::int64_t count) {
    expect(count >= 0 && count <= std::ssize(rest));
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  /// Little-endian, of up to 8 bytes. The address of nothing comes out as -1.
  std::int64_t number(std::int64_t bytes) {
    std::int64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }
};

class HeaderReader {
 public:
  explicit HeaderReader(ByteReader& file) : file_(file) {}

  Object read(std::int64_t address) {
    constexpr std::int64_t kLongestPrefix = 14;
    constexpr std::size_t kMostBlocks = 64;
    Fields prefix = fieldsAt(address, kLongestPrefix);
    expect(prefix.take(5) == "OHDR\2");
    const std::int64_t flags = prefix.number(1);
    expect(flags < 4);  // No times, and no settings for attributes.
    const std::int64_t size = prefix.number(1 << flags);
    expect(size >= 0 && size < kLongestBlock);
    const std::int64_t skipped = 6 + (1 << flags);
    readBlock(address, skipped + size + kChecksumBytes, "OHDR", skipped);
    for (std::size_t i = 0; i < continuations_.size(); ++i) {
      expect(i < kMostBlocks);
      readBlock(continuations_[i].first, continuations_[i].second, "OCHK", 4);
    }
    if (kinds_ == (1 << kLinkInfo | 1 << kGroupInfo)) return {.group = std::move(group_)};
    expect(kinds_ == (1 << kDataspace | 1 << kDatatype | 1 << kFillValue | 1 << kLayout));
    return {.dataset = std::move(dataset_)};
  }

 private:
  enum Kind {
    kNil = 0,
    kDataspace = 1,
    kLinkInfo = 2,
    kDatatype = 3,
    kFillValue = 5,
    kLink = 6,
    kLayout = 8,
    kGroupInfo = 10,
    kContinuation = 16
  };
  static constexpr std::int64_t kChecksumBytes = 4;
  static constexpr std::int64_t kLongestBlock = 1 << 16;

  Fields fieldsAt(std::int64_t address, std::int64_t size) {
    expect(address >= 0 && address <= file_.position() + file_.remaining());
    file_.seek(address);
    return {file_.peek(size)};
  }

  void readBlock(std::int64_t address, std::int64_t size, std::string_view signature,
                 std::int64_t skipped) {
    expect(size > kChecksumBytes && size < kLongestBlock);
    Fields block = fieldsAt(address, size);
    Fields messages{block.take(size - kChecksumBytes)};
    expect(block.number(kChecksumBytes) == checksumOf(messages.rest));
    expect(messages.take(skipped).starts_with(signature));
    while (messages.rest.size() >= 4) {
      const std::int64_t kind = messages.number(1);
      const std::int64_t length = messages.number(2);
      expect((messages.number(1) & 2) == 0);  // It is not shared with other objects.
      readMessage(kind, {messages.take(length)});
    }
  }

  void readMessage(std::int64_t kind, Fields message) {
    if (kind == kNil) return;
    if (kind == kLink) return readLink(message);
    if (kind == kContinuation) {
      const std::int64_t address = message.number(8);
      continuations_.emplace_back(address, message.number(8));
      return;
    }
    expect(kind <= kGroupInfo && (kinds_ >> kind & 1) == 0);
    kinds_ |= 1 << kind;
    if (kind == kDatatype) dataset_.type = message.rest;
    if (kind == kDataspace) readDataspace(message);
    if (kind == kLayout) {
      expect(message.take(2) == "\3\1");  // Version 3, and contiguous.
      dataset_.address = message.number(8);
      dataset_.bytes = message.number(8);
    }
    if (kind == kLinkInfo) {
      expect(message.take(2) == "\0\0"sv);
      group_.isDense = message.number(8) != -1;
    }
  }

  void readDataspace(Fields message) {
    constexpr std::int64_t kMostAxes = 32;
    expect(message.number(1) == 2);
    const std::int64_t rank = message.number(1);
    message.take(1);
    expect(rank <= kMostAxes && message.number(1) == (rank > 0 ? 1 : 0));  // Simple, or a scalar.
    dataset_.shape.resize(rank);
    for (std::int64_t& length : dataset_.shape) length = message.number(8);
  }

  void readLink(Fields message) {
    constexpr std::int64_t kLengthSize = 3;
    constexpr std::int64_t kHasEncoding = 16;
    expect(message.number(1) == 1);
    const std::int64_t flags = message.number(1);
    expect((flags & ~(kLengthSize | kHasEncoding)) == 0);  // A hard link, with no order.
    if ((flags & kHasEncoding) != 0) message.take(1);
    const std::string_view name = message.take(message.number(1 << (flags & kLengthSize)));
    expect(!name.empty() && name != "." && name.find_first_of("/\0"sv) == std::string_view::npos);
    group_.links.push_back({std::string(name), message.number(8)});
  }

  ByteReader& file_;
  int kinds_ = 0;  ///< A bit for each that an object has at most once.
  std::vector<std::pair<std::int64_t, std::int64_t>> continuations_;
  Group group_;
  ContiguousDataset dataset_;
};

}  // namespace

std::optional<std::int64_t> rootAddress(ByteReader& file) try {
  file.seek(0);
  Fields superblock{file.peek(48)};
  expect(superblock.take(11) == "\x89HDF\r\n\x1A\n\2\x08\x08");
  superblock.take(1);
  expect(superblock.number(8) == 0);  // Addresses count from the start of the file.
  superblock.take(16);
  return superblock.number(8);
} catch (const Unusual&) {
  return std::nullopt;
}

Object readObject(ByteReader& file, std::int64_t address) try {
  return HeaderReader(file).read(address);
} catch (const Unusual&) {
  return {};
}

}  // namespace quantscope::hdf5
