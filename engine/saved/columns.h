#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/data_type.h"

namespace quantscope::saved {

/// One vector in the file. Every record adds its values to the ends of its columns.
struct Column {
  DataType type = DataType::U8;
  std::string bytes;
  std::size_t taken = 0;  ///< By the reader, so far.
};

/// By their paths.
using Columns = std::map<std::string, Column, std::less<>>;

/// CRC-32 of the header, then of each column's bytes in the order of their paths.
std::uint32_t checksumOf(std::string_view header, const Columns& columns);

template <typename Number>
constexpr DataType columnType() {
  if constexpr (std::is_same_v<Number, double>) return DataType::F64;
  if constexpr (std::is_same_v<Number, float>) return DataType::F32;
  if constexpr (std::is_same_v<Number, std::uint16_t>) return DataType::U16;
  if constexpr (sizeof(Number) == 1) return DataType::U8;
  return DataType::I64;
}

/// Moves values into columns or out of them, so that one description of a record serves both ways.
class Archive {
 public:
  Archive() = default;

  /// For reading. `file` is what errors name.
  Archive(Columns columns, std::filesystem::path file)
      : columns_(std::move(columns)), file_(std::move(file)), reads_(true) {}

  bool reads() const { return reads_; }
  const Columns& columns() const { return columns_; }

  /// Whether this reads a file that has no column in the group `path`.
  bool lacks(const std::string& path) const;

  template <typename Number>
  void number(std::string_view path, Number& value) {
    static_assert(!std::is_same_v<Number, bool>, "a byte from a file may be neither 0 nor 1");
    move(path, columnType<Number>(), &value, sizeof(Number));
  }

  void flag(std::string_view path, bool& value);

  /// A whole number that is not negative, and small enough that millions of them add up.
  void count(std::string_view path, std::int64_t& value);

  /// Finite and not negative.
  void magnitude(std::string_view path, double& value);

  /// These take two columns: `path`/length and `path`/values.
  template <typename List>
  void list(const std::string& path, List& values) {
    using Number = typename List::value_type;
    values.resize(length(path + "/length", values.size(), path + "/values", sizeof(Number)));
    move(path + "/values", columnType<Number>(), values.data(), values.size() * sizeof(Number));
  }

  /// How many records follow, each of which has at least `bytesEach` in the column `witness`.
  std::size_t length(std::string_view path, std::size_t written, std::string_view witness,
                     std::size_t bytesEach = 1);

  /// Throws FileError while reading, unless `holds`.
  void require(bool holds, std::string_view what) const;

 private:
  void move(std::string_view path, DataType type, void* values, std::size_t bytes);

  Columns columns_;
  std::filesystem::path file_;
  bool reads_ = false;
};

}  // namespace quantscope::saved
