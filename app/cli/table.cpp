#include "app/cli/table.h"

#include <algorithm>

#include "app/cli/console.h"
#include "engine/text.h"

namespace quantscope::cli {

void Table::add(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  // One very long name should not push every other row's figures off the screen.
  constexpr int kWidestColumn = 80;
  if (rows_.empty()) return;

  std::vector<int> widths(columns_.size());
  std::vector<std::string> headings(columns_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    for (const auto& row : rows_) widths[i] = std::max(widths[i], displayWidth(row[i]));
    if (widths[i] == 0) continue;
    headings[i] = columns_[i].heading;
    widths[i] = std::min(std::max(widths[i], displayWidth(headings[i])), kWidestColumn);
  }

  const auto printRow = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(std::max(0, widths[i] - displayWidth(cells[i])), ' ');
      line += columns_[i].align == Align::Left ? cells[i] + padding : padding + cells[i];
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    cli::print(line + "\n");
  };
  if (!headings.front().empty()) printRow(headings);
  for (const auto& row : rows_) printRow(row);
}

}  // namespace quantscope::cli
