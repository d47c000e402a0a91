#include "widgets/layers/layer_columns.h"

#include <array>
#include <cmath>
#include <limits>

#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Heading {
  const char* title;
  const char* explanation;
};

constexpr std::array<Heading, LayerColumns::ColumnCount> kHeadings{{
    {"Tensor", "Sorted by name, layer 2 comes before layer 10."},
    {"Shape", "Sorts by the number of weights."},
    {"Scheme",
     "How the tensor is stored. A kept tensor shows its own type. A fall-back "
     "replaces a scheme that does not fit the shape."},
    {"Bits", explain::kBitsPerWeight},
    {"Size", explain::kSize},
    {"SQNR", explain::kSqnr},
    {"Max error", explain::kMaxError},
    {"Weighted", ""},
    {"Output", ""},
    {"Δ Size", "The size now, less that under the pinned setting A."},
    {"Δ SQNR",
     "The SQNR now, less that under A. Above zero is better. A kept tensor counts as exact."},
    {"Δ Error", "now, less that under A, in percentage points. Below zero is better."},
}};

std::optional<double> errorOf(const ResultStore& store, std::size_t tensor, Measure measure) {
  const auto sums =
      store.statistics(tensor) ? errorBy(measure, *store.result(tensor)) : std::nullopt;
  return sums ? sums->relative() : std::nullopt;
}

bool isKept(const ResultStore& store, std::size_t tensor) {
  return store.assignment(tensor) && !store.isQuantized(tensor);
}

std::optional<double> sqnrOf(const ResultStore& store, std::size_t tensor) {
  const Statistics* statistics = store.statistics(tensor);
  return statistics ? std::optional(statistics->sqnrDb().value_or(kInfinity)) : std::nullopt;
}

}  // namespace

LayerColumns::LayerColumns(const ResultStore& store, const ResultStore& pinned)
    : store_(store), pinned_(pinned) {}

void LayerColumns::noteModel() {
  measure_ = store_.model() ? measureOf(*store_.model()) : Measure::Weight;
}

bool LayerColumns::isPinned() const { return quantscope::isPinned(store_, &pinned_); }

bool LayerColumns::applies(int column) const {
  if (column == WeightedError) return measure_ >= Measure::Weighted;
  if (column == OutputError) return measure_ == Measure::Output;
  if (column == ErrorChange) return isPinned() && measure_ != Measure::Weight;
  return column < SizeChange || isPinned();
}

QString LayerColumns::titleOf(int column) const {
  return kHeadings[static_cast<std::size_t>(column)].title;
}

QString LayerColumns::explanationOf(int column) const {
  QString explanation = kHeadings[static_cast<std::size_t>(column)].explanation;
  if (column == WeightedError) return toQString(describe(Measure::Weighted));
  if (column == OutputError) return toQString(describe(Measure::Output));
  if (column != ErrorChange) return explanation;
  return "The " + toQString(quantscope::titleOf(measure_)) + " " + explanation;
}

std::optional<double> LayerColumns::valueOf(std::size_t tensor, int column) const {
  const auto weights = static_cast<double>(store_.info(tensor).elements());
  const Assignment* assignment = store_.assignment(tensor);
  const Statistics* statistics = store_.statistics(tensor);
  if (column == Shape) return weights;
  if (assignment && column == Size) return static_cast<double>(assignment->bytes);
  if (assignment && column == Bits && weights > 0) {
    return 8 * static_cast<double>(assignment->bytes) / weights;
  }
  if (statistics && column == MaxError) return statistics->maxError;
  if (column == Sqnr) return sqnrOf(store_, tensor);
  if (column == WeightedError) return errorOf(store_, tensor, Measure::Weighted);
  if (column == OutputError) return errorOf(store_, tensor, Measure::Output);
  return column >= SizeChange ? changeOf(tensor, column) : std::nullopt;
}

std::optional<double> LayerColumns::changeOf(std::size_t tensor, int column) const {
  if (!isPinned() || (isKept(store_, tensor) && isKept(pinned_, tensor))) return std::nullopt;
  const auto figure = [&](const ResultStore& store) -> std::optional<double> {
    if (!store.assignment(tensor)) return std::nullopt;
    if (column == SizeChange) return static_cast<double>(store.assignment(tensor)->bytes);
    if (isKept(store, tensor)) return column == SqnrChange ? kInfinity : 0;
    return column == SqnrChange ? sqnrOf(store, tensor) : errorOf(store, tensor, measure_);
  };
  const auto now = figure(store_);
  const auto before = figure(pinned_);
  if (!now || !before) return std::nullopt;
  return *now == *before ? 0 : *now - *before;  // Infinities have no difference.
}

QString LayerColumns::textOf(std::size_t tensor, int column) const {
  const TensorInfo& info = store_.info(tensor);
  if (column == Name) {
    return toQString(info.label.part.empty() ? info.name : info.name + " · " + info.label.text());
  }
  if (column == Shape) return shapeText(info.shape);

  const Assignment* assignment = store_.assignment(tensor);
  if (!assignment) return {};
  if (column == SchemeText) {
    const QString name =
        toQString(assignment->scheme ? shortName(assignment->scheme) : info.typeName);
    if (assignment->fallbackFrom) return name + " (fall-back)";
    return info.tiedTo.empty() ? name : name + " (tied)";
  }
  if (column == Sqnr && !assignment->scheme) return "kept: " + toQString(assignment->reason);

  const auto value = valueOf(tensor, column);
  if (!value) return {};
  switch (column) {
    case Bits:
      return QString::number(*value, 'f', 2);
    case Size:
      return bytesText(assignment->bytes);
    case Sqnr:
      return sqnrText(*store_.statistics(tensor));
    case WeightedError:
    case OutputError:
      return percentText(*value);
    case SizeChange:
      return bytesChangeText(std::llround(*value));
    case SqnrChange:
      return changeText(*value, " dB");
    case ErrorChange:
      return changeText(100 * *value, "%");
    default:
      return numberText(*value);
  }
}

QString LayerColumns::toolTipOf(std::size_t tensor) const {
  const TensorInfo& info = store_.info(tensor);
  QStringList lines{textOf(tensor, Name), toQString(info.typeName) + ", " + shapeText(info.shape) +
                                              ", " + bytesText(info.storedBytes) + " in the file"};
  if (!info.exportName.empty()) lines << "Exported as " + toQString(info.exportName);
  if (info.turned) {
    lines << "Shown transposed from " + shapeText(info.sourceShape()) +
                 ", so that blocks run along the inputs";
  } else if (!info.rearranged.empty()) {
    lines << "For the target: " + toQString(info.rearranged);
  }
  if (!info.tiedTo.empty()) lines << "Tied to " + toQString(info.tiedTo);
  if (const Assignment* assignment = store_.assignment(tensor)) {
    if (assignment->scheme) {
      lines << "Scheme: " + textOf(tensor, SchemeText)
            << "Bits per weight: " + textOf(tensor, Bits);
    }
    lines << reasonText(*assignment);
  }
  if (store_.statistics(tensor)) lines << "Largest error: " + textOf(tensor, MaxError);
  if (const Assignment* first = isPinned() ? pinned_.assignment(tensor) : nullptr) {
    const Statistics* statistics = pinned_.statistics(tensor);
    lines << "A: " + toQString(shortName(first->scheme)) + ", " + bytesText(first->bytes) +
                 (statistics ? ", " + sqnrText(*statistics) : "");
  }
  if (const ResultPointer& result = store_.result(tensor)) {
    for (const std::string& warning : result->warnings) lines << "Warning: " + toQString(warning);
  }
  return plainToolTip(lines);
}

}  // namespace quantscope
