#include "widgets/common/wording.h"

#include <QFile>
#include <QRegularExpression>
#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/analysis/metrics.h"
#include "engine/text.h"

namespace quantscope {

QString toQString(std::string_view text) { return QString::fromStdString(printable(text, true)); }

QString fromPath(const std::filesystem::path& path) { return QFile::decodeName(path.c_str()); }

std::filesystem::path toPath(const QString& text) { return QFile::encodeName(text).toStdString(); }

QString capitalized(QString text) {
  if (!text.isEmpty()) text[0] = text[0].toUpper();
  return text;
}

QStringList asSentences(std::span<const std::string> notices) {
  QStringList sentences;
  for (const std::string& notice : notices) sentences << capitalized(toQString(notice));
  return sentences;
}

QString withoutMnemonic(QString text) { return text.replace('&', "&&"); }

QString bytesText(std::int64_t bytes) { return toQString(formatBytes(bytes)); }

QString shapeText(std::span<const std::int64_t> shape) { return toQString(formatShape(shape)); }

QString countText(std::int64_t count) { return toQString(formatCount(count)); }

QString countText(std::int64_t count, std::string_view noun) {
  return toQString(formatCount(count, noun));
}

QString numberText(double value, int digits) { return QString::number(value, 'g', digits); }

QString decibelText(std::optional<double> sqnrDb, int decimals) {
  return sqnrDb ? QString::number(*sqnrDb, 'f', decimals) + " dB" : "exact";
}

QString sqnrText(const Statistics& statistics) {
  return statistics.count == 0 ? "–" : decibelText(statistics.sqnrDb());
}

QString headingOf(const Metric& metric) {
  return toQString(metric.shortTitle.empty() ? metric.title : metric.shortTitle);
}

QString widestText(const Metric& metric) {
  return toQString(metric.format(metric.unit == Metric::Unit::Decibels ? 88 : 8.88e-4));
}

QString withoutUnit(QString value) { return value.remove(" dB").remove('%'); }

double changeBetween(double before, double after) {
  // Equal infinities have no difference either.
  return after == before || std::abs(after - before) < 1e-5 * std::abs(before) ? 0 : after - before;
}

QString changeText(const Metric& metric, double change) {
  if (change == 0) return "=";
  return (change > 0 ? "+" : "−") +
         toQString(std::isinf(change) ? "∞" : metric.format(std::abs(change)));
}

QString bytesChangeText(std::int64_t change) {
  return change == 0 ? "=" : (change > 0 ? "+" : "−") + bytesText(std::abs(change));
}

QString reasonText(const Assignment& assignment) {
  const QString reason = toQString(assignment.reason);
  if (!assignment.scheme) return "Kept: " + reason;
  if (reason.isEmpty()) return {};
  const QString name = toQString(shortName(assignment.scheme));
  return assignment.fallbackFrom ? "Falls back to " + name + ": " + reason : name + ", " + reason;
}

QString positionText(std::span<const std::int64_t> shape, std::int64_t weight) {
  QStringList indices;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t length = std::max<std::int64_t>(shape[axis], 1);
    indices.prepend(QString::number(weight % length));
    weight /= length;
  }
  return '[' + (indices.isEmpty() ? "0" : indices.join(", ")) + ']';
}

std::optional<std::int64_t> parsePosition(std::span<const std::int64_t> shape,
                                          const QString& text) {
  static const QRegularExpression kSeparators(R"([\s,\[\]()]+)");
  const QStringList indices = text.split(kSeparators, Qt::SkipEmptyParts);
  std::int64_t elements = 1;
  for (const std::int64_t length : shape) elements *= length;
  if (elements == 0) return std::nullopt;

  std::vector<std::int64_t> lengths(shape.begin(), shape.end());
  if (indices.size() == 1) lengths = {elements};
  if (indices.size() == 2 && !shape.empty()) lengths = {elements / shape.back(), shape.back()};
  if (indices.isEmpty() || indices.size() != std::ssize(lengths)) return std::nullopt;

  std::int64_t weight = 0;
  auto length = lengths.begin();
  for (const QString& digits : indices) {
    bool valid = false;
    const std::int64_t index = digits.toLongLong(&valid);
    if (!valid || index < 0 || index >= *length) return std::nullopt;
    weight = weight * *length++ + index;
  }
  return weight;
}

QString plainToolTip(const QStringList& lines) {
  QStringList escaped;
  for (const QString& line : lines) {
    if (!line.isEmpty()) escaped << line.toHtmlEscaped();
  }
  return escaped.isEmpty() ? QString() : "<qt>" + escaped.join("<br>") + "</qt>";
}

}  // namespace quantscope
