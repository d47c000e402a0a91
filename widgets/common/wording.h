#pragma once

#include <QString>
#include <QStringList>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/statistics/statistics.h"

namespace quantscope {

struct Assignment;
struct Metric;

/// Control characters and broken UTF-8, which a file may hold, become visible escapes.
QString toQString(std::string_view text);
QString fromPath(const std::filesystem::path& path);
std::filesystem::path toPath(const QString& text);
QString capitalized(QString text);
QStringList asSentences(std::span<const std::string> notices);

/// For a button or a menu, which would take an ampersand as the mark of a shortcut.
QString withoutMnemonic(QString text);

QString bytesText(std::int64_t bytes);
QString shapeText(std::span<const std::int64_t> shape);

/// Every digit, in groups of three.
QString countText(std::int64_t count);

/// As "1 block" or "12 blocks".
QString countText(std::int64_t count, std::string_view noun);
QString numberText(double value, int digits = 3);

/// As "21.35 dB", or "exact" where there is no error.
QString decibelText(std::optional<double> sqnrDb, int decimals = 2);

/// The same, or a dash where nothing was quantized.
QString sqnrText(const Statistics& statistics);

/// The title of a metric's column, and a text as wide as its cells.
QString headingOf(const Metric& metric);
QString widestText(const Metric& metric);

/// For a second value beside one that shows the unit.
QString withoutUnit(QString value);

/// after − before, or zero where back ends may differ by as much.
double changeBetween(double before, double after);

/// Differences, with their sign: "+1.20 dB", "−3.00 KiB". None is "=".
QString changeText(const Metric& metric, double change);
QString bytesChangeText(std::int64_t change);

/// Why a tensor is kept, or has another scheme than was asked for. Empty if it has that one.
QString reasonText(const Assignment& assignment);

/// Where a weight lies in its tensor, as "[12, 300]".
QString positionText(std::span<const std::int64_t> shape, std::int64_t weight);

/// Reads a flat index, a row and a column, or one index for each axis.
std::optional<std::int64_t> parsePosition(std::span<const std::int64_t> shape, const QString& text);

/// A tooltip that shows `lines` as they are, whatever markup a tensor's name may hold.
QString plainToolTip(const QStringList& lines);

/// Tooltips on sizes. Those on errors are in the table of metrics.
namespace explain {
inline constexpr auto kSize = "Every stored byte: codes, scales and padding. No file headers.";
inline constexpr auto kBitsPerWeight = "Stored bits for each weight, scales and padding included.";
}  // namespace explain

}  // namespace quantscope
