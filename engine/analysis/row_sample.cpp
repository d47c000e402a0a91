#include "engine/analysis/row_sample.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "engine/analysis/assignment_policy.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

Matrix sampledMatrixOf(const TensorInfo& tensor) {
  constexpr std::int64_t kLongestRow = std::int64_t{1} << 16;  // A vector is cut into such rows.
  static const SchemeType kNatural{.rowRule = RowRule::Natural};
  const std::int64_t columns = std::min(
      matrixOf({.type = &kNatural}, tensor.shape, tensor.hasFiltersFirst()).columns, kLongestRow);
  return {tensor.elements() / columns, columns};
}

/// From 0 to 1, and unrelated to that of any other seed. It is SplitMix64's output function.
double fractionFrom(std::uint64_t seed) {
  seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9;
  seed = (seed ^ seed >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((seed ^ seed >> 31) >> 32) * 0x1p-32;
}

/// Which rows stand for one tensor.
struct RowDraw {
  /// Each row of the sample comes from a stretch of its own. Within that it lies anywhere, as a
  /// regular step could fall in with the heads of an attention.
  std::int64_t sourceRow(std::int64_t row, std::int64_t column) const {
    const double fraction = fractionFrom(((tensor + 1) << 40) + (row << 16) + column / piece);
    const double place = (static_cast<double>(row) + fraction) / static_cast<double>(rows);
    return std::min(static_cast<std::int64_t>(place * static_cast<double>(whole.rows)),
                    whole.rows - 1);
  }

  std::size_t tensor = 0;
  Matrix whole;
  std::int64_t rows = 0;
  std::int64_t piece = 0;
};

class DrawnRows final : public Model {
 public:
  DrawnRows(const Model& source, std::vector<RowDraw> draws)
      : Model(describe(source, draws)), source_(source), draws_(std::move(draws)) {}

  void read(std::size_t tensor, std::int64_t offset, std::span<std::byte> out) const override {
    const RowDraw& draw = draws_[tensor];
    // Turned rows come from a few large bands that all threads share, and would push out.
    std::unique_lock turning(turning_, std::defer_lock);
    if (source_.tensors()[draw.tensor].turned) turning.lock();
    const std::int64_t size = bytesOf(tensors()[tensor].type);
    const std::int64_t columns = draw.whole.columns;
    for (std::int64_t at = offset / size; !out.empty();) {
      const std::int64_t column = at % columns;
      const std::int64_t count =
          std::min({draw.piece - column % draw.piece, columns - column, std::ssize(out) / size});
      source_.read(draw.tensor, (draw.sourceRow(at / columns, column) * columns + column) * size,
                   out.first(count * size));
      out = out.subspan(count * size);
      at += count;
    }
  }

 private:
  static Catalogue describe(const Model& source, std::span<const RowDraw> draws) {
    Catalogue catalogue{.path = source.catalogue().subject(), .spec = source.catalogue().spec};
    for (const RowDraw& draw : draws) {
      const TensorInfo& tensor = source.tensors()[draw.tensor];
      std::vector<std::int64_t> shape{draw.rows, draw.whole.columns};
      if (tensor.shape.size() > 2 && tensor.shape.front() == draw.whole.rows) {
        shape = tensor.shape;  // Some schemes cut a convolution's filters by their last axis.
        shape.front() = draw.rows;
      }
      catalogue.tensors.push_back({.name = tensor.name,
                                   .type = tensor.type,
                                   .shape = std::move(shape),
                                   .channelsFirst = tensor.hasFiltersFirst()});
    }
    return catalogue;
  }

  const Model& source_;
  std::vector<RowDraw> draws_;
  mutable std::mutex turning_;
};

bool weighsColumns(const Calibration& calibration, Matrix matrix) {
  return !calibration.inputsFirst && calibration.inputs == matrix.columns;
}

/// Of a stack of experts, each row becomes an expert with the inputs of its own.
Calibration calibrationOfRows(const Calibration& whole, const RowDraw& draw) {
  Calibration own{.experts = whole.experts > 1 ? draw.rows : 1, .inputs = whole.inputs};
  own.outputs = draw.rows / own.experts;
  for (std::int64_t row = 0; row < own.experts; ++row) {
    const std::int64_t expert = draw.sourceRow(row, 0) / whole.outputs;
    std::ranges::copy(whole.importanceOf(expert), std::back_inserter(own.importance));
    std::ranges::copy(whole.fisherOf(expert), std::back_inserter(own.fisher));
    own.shares.push_back(whole.shares[expert]);
  }
  // Experts differ widely in how much they matter, but their mean is known.
  const auto meanOf = [](const std::vector<float>& values) {
    return std::reduce(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  };
  if (const double drawn = own.fisher.empty() ? 0 : meanOf(own.fisher); drawn > 0) {
    const auto factor = static_cast<float>(meanOf(whole.fisher) / drawn);
    for (float& value : own.fisher) value *= factor;
  }
  return own;
}

/// It gives a search the importance that the whole tensor's has. Null for none.
std::shared_ptr<const Calibration> calibrationOfRows(const PreparedModel& model,
                                                     const RowDraw& draw) {
  if (const Calibration* whole = model.calibrationOf(draw.tensor)) {
    if (!weighsColumns(*whole, draw.whole)) return nullptr;
    return std::make_shared<Calibration>(calibrationOfRows(*whole, draw));
  }
  Calibration presumed{.outputs = draw.rows, .inputs = draw.whole.columns, .shares = {1}};
  if (model.policy) presumed.importance = model.policy->presumedImportance(model, draw.tensor);
  if (std::ssize(presumed.importance) != presumed.inputs) return nullptr;
  return std::make_shared<Calibration>(std::move(presumed));
}

ModelPointer drawRows(const PreparedModel& model, std::span<const std::size_t> tensors,
                      RowSample::Size size) {
  // A tensor's part of the sample goes with the root of its size, as large ones matter more.
  const auto rootOf = [&](std::size_t tensor) {
    return std::sqrt(model.tensors()[tensor].elements());
  };
  double roots = 0;
  for (const std::size_t tensor : tensors) roots += rootOf(tensor);
  std::vector<RowDraw> draws;
  ModelContext context;
  for (const std::size_t tensor : tensors) {
    const Matrix whole = sampledMatrixOf(model.tensors()[tensor]);
    const std::int64_t weights = std::max<std::int64_t>(
        size.least, std::llround(static_cast<double>(size.weights) * rootOf(tensor) / roots));
    const Calibration* calibration = model.calibrationOf(tensor);
    const bool isPatched = size.piece > 0 && (!calibration || calibration->experts == 1);
    draws.push_back({tensor, whole,
                     std::clamp<std::int64_t>(weights / whole.columns, 1, whole.rows),
                     isPatched ? size.piece : whole.columns});
    context.calibrations.push_back(calibrationOfRows(model, draws.back()));
  }
  return withContext(std::make_shared<DrawnRows>(model, std::move(draws)), std::move(context));
}

Measurements scaledUp(const Measurements& part, std::int64_t weights, bool isCalibrated) {
  const Statistics& own = part.statistics;
  if (own.count == 0) return {};
  const double factor = static_cast<double>(weights) / static_cast<double>(own.count);
  Measurements whole{.statistics = {weights, own.weightSquares * factor, own.errorSquares * factor,
                                    own.decodedSquares * factor, own.products * factor}};
  if (const auto& sums = part.weighted; sums && isCalibrated) {
    whole.weighted = {sums->error * factor, sums->signal * factor};
  }
  if (part.predictedKl) whole.predictedKl = *part.predictedKl * factor;
  return whole;
}

}  // namespace

RowSample::RowSample(const PreparedModel& model, std::span<const std::size_t> tensors, Size size,
                     DeviceOptions device)
    : model_(model),
      tensors_(tensors.begin(), tensors.end()),
      rows_(drawRows(model, tensors, size)),
      quantizer_(device) {}

bool RowSample::canTell(const PreparedModel& model, std::size_t tensor, const Scheme& scheme) {
  const Calibration* calibration = model.calibrationOf(tensor);
  if (calibration && !weighsColumns(*calibration, sampledMatrixOf(model.tensors()[tensor]))) {
    return false;
  }
  if (castTypeOf(scheme)) return true;
  return !isTrellis(scheme) &&
         (scheme.grouping == Grouping::Block || scheme.grouping == Grouping::Row);
}

std::vector<TensorResult> RowSample::estimate(std::span<const std::size_t> tensors,
                                              const Scheme& scheme, Task& task) {
  std::vector<std::size_t> own;
  own.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    own.push_back(std::ranges::lower_bound(tensors_, tensor) - tensors_.begin());
  std::vector<TensorResult> results;
  results.reserve(tensors.size());
  for (const ResultPointer& part : quantizer_.analyzeTensors(rows_, own, scheme, task)) {
    const std::size_t tensor = tensors[results.size()];
    TensorResult& whole = results.emplace_back(TensorResult{
        scaledUp(*part, model_.tensors()[tensor].elements(), model_.calibrationOf(tensor))});
    whole.tensor = tensor;
    whole.assignment.scheme = part->assignment.scheme;
    whole.sampled = true;
  }
  return results;
}

}  // namespace quantscope
