#include "widgets/inspector/subject.h"

#include "engine/inspect/shared_codes.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kFromSample =
    "from a sample of tiles, since a trellis is slow to search. An export measures them all.";

QString feedbackRemark(const TensorResult& refined) {
  const QString plain = sqnrText(refined.plain->statistics);
  if (refined.statistics.errorSquares <= refined.plain->statistics.errorSquares) {
    return "Refined, so that its errors cancel in the layer's output. Plain rounding has " + plain +
           '.';
  }
  return "Refined: the weights err more than with plain rounding (" + plain +
         "), but their errors cancel in the layer's output, which is what the model depends on.";
}

bool hasSignedCodes(const ResultStore& store, std::size_t tensor) {
  const OptionalScheme& scheme = store.result(tensor)->assignment.scheme;
  return scheme && scheme->type->format.twosComplement;
}

}  // namespace

Subject subjectOfTensor(const ResultStore& store, std::optional<std::size_t> tensor) {
  if (!tensor) return {.whyEmpty = "No tensor is selected."};
  Subject subject{.title = toQString(store.info(*tensor).name),
                  .whyEmpty = "No result yet.",
                  .maxErrorTensor = *tensor,
                  .stale = store.isStale(*tensor)};
  if (const Assignment* assignment = store.assignment(*tensor)) {
    (assignment->scheme ? subject.remark : subject.whyEmpty) = reasonText(*assignment);
  }
  if (const ResultPointer& result = store.result(*tensor)) {
    if (result->profile) subject.weights = &result->profile->values;
    if (store.statistics(*tensor)) {
      subject.measured = result.get();
      if (store.isRefined(*tensor)) subject.feedback = feedbackRemark(*result);
      subject.experts = result->experts;
      subject.scheme = toQString(shortName(result->assignment.scheme));
      if (const OptionalScheme& scheme = result->assignment.scheme;
          scheme && sharesCodes(*scheme)) {
        subject.codeName = toQString(codeNameOf(*scheme)) + 's';
      }
      subject.signedCodes = hasSignedCodes(store, *tensor);
      subject.sampled = result->sampled;
      if (result->sampled) subject.feedback = QString("Estimated ") + kFromSample;
    }
    for (const std::string& warning : result->warnings) subject.warnings << toQString(warning);
  }
  return subject;
}

Subject subjectOfModel(const ResultStore& store) {
  Subject subject{
      .title = "All quantized tensors", .whyEmpty = "No result yet.", .stale = !store.isComplete()};
  const auto& totals = store.totals();
  if (!totals) return subject;
  if (totals->fallbackTensors > 0) {
    subject.remark = countText(static_cast<std::int64_t>(totals->fallbackTensors), "fall-back") +
                     " marked in the table";
  }
  if (const std::int64_t refined = store.refinedCount(); refined > 0) {
    subject.feedback =
        countText(refined, "refined tensor") +
        ": refining accepts larger errors in the weights, where they cancel in a layer's output.";
  }
  if (const auto sampled = static_cast<std::int64_t>(totals->sampledTensors); sampled > 0) {
    subject.sampled = true;
    subject.feedback += (subject.feedback.isEmpty() ? "" : " ") + countText(sampled, "tensor") +
                        " estimated " + kFromSample;
  }
  if (totals->tensorsWithWarnings > 0) {
    subject.warnings << countText(static_cast<std::int64_t>(totals->tensorsWithWarnings),
                                  "tensor") +
                            " flagged in the table";
  }
  subject.whyEmpty = "No tensor is quantized.";
  if (totals->statistics.count == 0) return subject;
  subject.measured = &*totals;
  subject.weights = &totals->values;
  subject.maxErrorTensor = totals->maxErrorTensor;
  subject.signedCodes = true;
  for (std::size_t tensor = 0; tensor < store.size(); ++tensor) {
    if (store.statistics(tensor)) subject.signedCodes &= hasSignedCodes(store, tensor);
  }
  return subject;
}

}  // namespace quantscope
