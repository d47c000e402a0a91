#include "widgets/kv/error_table.h"

#include <algorithm>

#include "widgets/common/wording.h"

namespace quantscope {
namespace {

HeatTable::Cell cellOf(const QString& title, const KvError& error) {
  const std::optional<double> sqnr = error.sqnrDb();
  QStringList tip{title, "SQNR: " + decibelText(sqnr),
                  "Largest error: " + numberText(error.maxError),
                  "Largest magnitude: " + numberText(error.peak)};
  if (error.clipped > 0) tip << "Clipped: " + countText(error.clipped);
  if (error.zeroed > 0) tip << "Rounded to zero: " + countText(error.zeroed);
  if (error.nonFinite > 0) tip << "NaN or Inf: " + countText(error.nonFinite);
  return {.text = sqnr ? QString::number(*sqnr, 'f', 1) : "exact", .tip = tip, .sqnrDb = sqnr};
}

}  // namespace

KvErrorTable::KvErrorTable() : HeatTable("kvErrors", "SQNR of the KV cache by layer and head") {
  const auto pick = [this](int row, int column) {
    emit picked(row, std::max(column - firstHeadColumn_, 0));
  };
  connect(selectionModel(), &QItemSelectionModel::currentChanged, this,
          [pick](const QModelIndex& cell) {
            if (cell.isValid()) pick(cell.row(), cell.column());
          });
  connect(this, &HeatTable::chosen, this, pick);
}

void KvErrorTable::setErrors(const KvCapture& capture, const KvErrors& errors, KvPart part,
                             std::size_t layer) {
  const bool scaled = isFp8(errors.settings.type);
  QStringList columns = scaled ? QStringList{"Scale", "All"} : QStringList{"All"};
  firstHeadColumn_ = static_cast<int>(columns.size());
  std::vector<Row> rows;
  for (std::size_t place = 0; place < errors.layers.size(); ++place) {
    const KvPartError& result = errors.layers[place][part];
    const QString name = QString("Layer %1").arg(capture.layers()[place].number);
    Row& row = rows.emplace_back(Row{name});
    if (scaled) {
      row.cells.push_back(
          {.text = numberText(result.scale),
           .tip = {name, QString("The %1 are divided by %2 before they are rounded")
                             .arg(toQString(toString(part)), numberText(result.scale, 9))}});
    }
    row.cells.push_back(cellOf(name, result.total));
    row.cells.front().marked = place == layer;
    for (int head = 0; head < std::ssize(result.heads); ++head) {
      row.cells.push_back(cellOf(QString("%1, head %2").arg(name).arg(head), result.heads[head]));
      if (firstHeadColumn_ + head == columns.size()) columns << QString::number(head);
    }
  }
  setCells(columns, rows);
}

}  // namespace quantscope
