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
  setRows(static_cast<int>(deviations.size()),
          [deviations, model = plan.model, results = plan.results](int row) {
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
