#include "app/window/kept_figures.h"

#include <QCryptographicHash>
#include <QDateTime>
#include <QDir>
#include <QJsonArray>

#include "widgets/common/wording.h"

namespace quantscope {

QString signatureOf(const ScoredInput& input) {
  return QString("%1 %2 %3").arg(input.tokens).arg(input.context).arg(fromPath(input.path));
}

QString signatureOf(const Recipe& recipe) {
  std::string text = toString(recipe.defaultScheme) + (recipe.all ? " all" : "");
  for (const Recipe::Rule& rule : recipe.rules)
    text += '\n' + rule.match + '\n' + toString(rule.scheme);
  return QCryptographicHash::hash(QByteArray::fromStdString(text), QCryptographicHash::Sha1)
      .toHex();
}

QString signatureOfFile(const std::filesystem::path& path) {
  const QFileInfo info(fromPath(path));
  if (!info.exists()) return {};
  QStringList parts;
  for (const QFileInfo& file :
       info.isDir() ? QDir(info.filePath()).entryInfoList(QDir::Files) : QFileInfoList{info}) {
    parts << QString::number(file.size())
          << QString::number(file.metadataChangeTime().toMSecsSinceEpoch());
  }
  return parts.join(' ');
}

QJsonValue toJson(const QList<QStringList>& rows) {
  QJsonArray all;
  for (const QStringList& row : rows) all.append(QJsonArray::fromStringList(row));
  return all;
}

QList<QStringList> rowsOfJson(const QJsonValue& rows) {
  constexpr int kMostRows = 10;
  constexpr int kLongestCell = 32;
  QList<QStringList> all;
  for (const QVariant& row : rows.toArray().toVariantList().mid(0, kMostRows)) {
    QStringList& cells = all.emplace_back(row.toStringList());
    for (QString& cell : cells) cell = cell.simplified().left(kLongestCell);
  }
  return all;
}

}  // namespace quantscope
