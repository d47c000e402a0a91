#pragma once

// GGUF files put together by hand.

#include <cstdint>
#include <string>
#include <vector>

namespace quantscope::test {

template <typename Number>
std::string bytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
inline std::string u32(std::uint32_t number) { return bytesOf(number); }
inline std::string u64(std::uint64_t number) { return bytesOf(number); }
inline std::string text(const std::string& characters) {
  return u64(characters.size()) + characters;
}

class GgufWriter {
 public:
  GgufWriter& key(const std::string& name, std::uint32_t type, const std::string& value) {
    ++keyCount_;
    keys_ += text(name) + u32(type) + value;
    return *this;
  }

  GgufWriter& part(std::uint16_t number, std::uint16_t count, std::uint32_t tensors) {
    return key("split.no", 2, bytesOf(number))
        .key("split.count", 2, bytesOf(count))
        .key("split.tensors.count", 5, u32(tensors));
  }

  /// `axes` are in the file's order.
  GgufWriter& tensor(const std::string& name, const std::vector<std::uint64_t>& axes,
                     std::uint32_t type, const std::string& data) {
    ++tensorCount_;
    records_ += text(name) + u32(static_cast<std::uint32_t>(axes.size()));
    for (const std::uint64_t length : axes) records_ += u64(length);
    records_ += u32(type) + u64(data_.size());
    data_ += padded(data);
    return *this;
  }

  std::string bytes(std::uint32_t version = 3) const {
    return padded("GGUF" + u32(version) + u64(tensorCount_) + u64(keyCount_) + keys_ + records_) +
           data_;
  }

 private:
  static std::string padded(const std::string& bytes) {
    return bytes + std::string((32 - bytes.size() % 32) % 32, '\0');
  }

  std::uint64_t keyCount_ = 0;
  std::uint64_t tensorCount_ = 0;
  std::string keys_;
  std::string records_;
  std::string data_;
};

}  // namespace quantscope::test
