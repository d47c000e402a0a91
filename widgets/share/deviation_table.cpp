#include "widgets/share/deviation_table.h"

#include <algorithm>

#include "engine/analysis/metrics.h"
#include "engine/export/export.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

QString storedAsText(const TensorInfo& tensor, const Assignment& assignment) {
  QString actual = assignment.scheme ? toQString(shortName(assignment.scheme))
                                     : "kept as " + toQString(tensor.typeName);
  if (!assignment.fallbackFrom) return actual;
  return toQString(shortName(assignment.fallbackFrom)) + " → " + actual;
}

/// Takes the kept norms and biases out, which would bury what matters, and gives one row for them.
QStringList foldVectors(const ExportPlan& plan, std::vector<Deviation>& deviations) {
  const auto assignmentOf = [&](const Deviation& one) {
    return plan.results[one.tensor]->assignment;
  };
  const auto vectors = std::ranges::stable_partition(deviations, [&](const Deviation& one) {
    return assignmentOf(one).scheme || plan.model->tensors()[one.tensor].shape.size() > 1;
  });
  if (vectors.size() < 2) return {};
  std::int64_t bytes = 0;
  std::int64_t cost = 0;
  for (const Deviation& one : vectors) {
    bytes += assignmentOf(one).bytes;
    cost += one.extraBytes;
  }
  const QString name = countText(std::ssize(vectors)) + " norms, biases and other vectors";
  deviations.erase(vectors.begin(), vectors.end());
  return {name, "kept", bytesText(bytes), cost == 0 ? QString() : bytesChangeText(cost), {}, {}};
}

}  // namespace

DeviationTable::DeviationTable()
    : TextTable("deviations", "Tensors that are kept or fall back",
                {{.heading = "Tensor", .width = 38},
                 {.heading = "Becomes", .width = 17},
                 {"Size", 9, true, explain::kSize},
                 {"Cost", 10, true, "Bytes beyond the size in the scheme that was asked for."},
                 {"SQNR", 9, true, toQString(sqnrMetric().help)},
                 {.heading = "Reason", .width = 20}}) {}

void DeviationTable::showPlan(const ExportPlan& plan) {
  std::vector<Deviation> deviations = plan.deviations;
  std::ranges::stable_partition(deviations, [&](const Deviation& deviation) {
    return plan.results[deviation.tensor]->assignment.fallbackFrom.has_value();
  });
  QStringList vectors = foldVectors(plan, deviations);
  setRows(static_cast<int>(deviations.size()) + (vectors.isEmpty() ? 0 : 1),
          [deviations, vectors, model = plan.model, results = plan.results](int row) {
            if (row == std::ssize(deviations)) return vectors;
            const Deviation& deviation = deviations[row];
            const TensorInfo& tensor = model->tensors()[deviation.tensor];
            const TensorResult& result = *results[deviation.tensor];
            return QStringList{
                toQString(tensor.name),
                storedAsText(tensor, result.assignment),
                bytesText(result.assignment.bytes),
                deviation.extraBytes == 0 ? QString() : bytesChangeText(deviation.extraBytes),
                toQString(sqnrMetric().format(sqnrMetric().ofTensor(result))),
                toQString(result.assignment.reason)};
          });
}

}  // namespace quantscope
