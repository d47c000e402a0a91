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

/// Control characters and broken UTF-8, which a file may hold, become visible escapes.
QString toQString(std::string_view text);
QString fromPath(const std::filesystem::path& path);
std::filesystem::path toPath(const QString& text);
QString capitalized(QString text);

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

/// A share as "3.21%".
QString percentText(double share);

/// Differences, with their sign: "+1.20 dB", "−3.00 KiB". None is "=".
QString changeText(double change, const QString& unit);
QString bytesChangeText(std::int64_t change);

/// Why a tensor is kept, or has another scheme than was asked for. Empty if it has that one.
QString reasonText(const Assignment& assignment);

/// Where a weight lies in its tensor, as "[12, 300]".
QString positionText(std::span<const std::int64_t> shape, std::int64_t weight);

/// Reads a flat index, a row and a column, or one index for each axis.
std::optional<std::int64_t> parsePosition(std::span<const std::int64_t> shape, const QString& text);

/// A tooltip that shows `lines` as they are, whatever markup a tensor's name may hold.
QString plainToolTip(const QStringList& lines);

/// What each metric means, for tooltips.
namespace explain {
inline constexpr auto kSize = "Every stored byte: codes, scales and padding. No file headers.";
inline constexpr auto kBitsPerWeight = "Stored bits for each weight, scales and padding included.";
inline constexpr auto kSqnr =
    "Signal-to-quantization-noise ratio, 10·log10(Σw² / Σ(w − ŵ)²), where ŵ is what the stored "
    "bytes decode to. Higher is better; one more bit gives about 6 dB.";
inline constexpr auto kMse = "Mean squared error: the mean of (w − ŵ)².";
inline constexpr auto kMaxError = "The largest |w − ŵ| of any one weight.";
inline constexpr auto kPercentile =
    "This share of the weights has a smaller |w − ŵ|. Read from the histogram, so within 1/16 of "
    "its value.";
inline constexpr auto kCosine =
    "Cosine of the angle between the original and the decoded weights. 1 is the same direction.";
}  // namespace explain

}  // namespace quantscope
