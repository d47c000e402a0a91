#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quantscope::gguf {

template <typename Number>
void appendNumber(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void appendString(std::string& bytes, std::string_view text);

/// The metadata of a file that is to be written. A key that is set again keeps its place.
class Metadata {
 public:
  void setCount(std::string_view key, std::int64_t value);  ///< As a u32.
  void setShort(std::string_view key, std::uint16_t value);
  void setInteger(std::string_view key, std::int32_t value);
  void setFloat(std::string_view key, double value);  ///< As an f32.
  void setFlag(std::string_view key, bool value);
  void setText(std::string_view key, std::string_view value);
  void setTexts(std::string_view key, std::span<const std::string> values);
  void setFlags(std::string_view key, const std::vector<bool>& values);
  void setFloats(std::string_view key, std::span<const float> values);
  void setBytes(std::string_view key, std::string_view values);
  void setIntegers(std::string_view key, std::span<const std::int32_t> values);

  /// Adds a key that is not there yet. `stored` is its value as a file has it, from the type on.
  void addStored(std::string key, std::string stored);

  void eraseStartingWith(std::string_view prefix);

  /// Leaves only their last parts in the values that are strings.
  void cutAbsolutePaths();

  std::size_t size() const { return pairs_.size(); }
  void appendTo(std::string& bytes) const;

 private:
  using Pair = std::pair<std::string, std::string>;

  /// The key's bytes, holding only the type so far.
  std::string& start(std::string_view key, std::uint32_t type);

  std::string& startList(std::string_view key, std::uint32_t type, std::size_t count);

  std::vector<Pair> pairs_;
};

}  // namespace quantscope::gguf
