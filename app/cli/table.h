#pragma once

#include <string>
#include <vector>

namespace quantscope::cli {

/// Text in aligned columns. A column in which no row has anything is left out.
class Table {
 public:
  enum class Align { Left, Right };
  struct Column {
    std::string heading;
    Align align = Align::Left;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Cells may hold any bytes; they are made printable. Missing last cells are empty.
  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

inline constexpr auto kRight = Table::Align::Right;

}  // namespace quantscope::cli
