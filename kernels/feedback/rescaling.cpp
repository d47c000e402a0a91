#include "kernels/codec/codec_of.h"
#include "kernels/feedback/group_search.h"

namespace quantscope {

int rescaledSpanOf(const CodedWeights& rows, std::int64_t rowLength) {
  const Scheme& scheme = rows.fit.scheme;
  if (rows.keepsScales || scheme.grouping != Grouping::Block || scheme.has(Flag::Nested) ||
      scheme.scale == ScaleType::E8M0) {
    return 1;
  }
  const Layout layout(scheme, rows.fit.matrix);
  const Field* sub = layout.fieldWith(Role::SubScale);
  const std::int64_t span = (sub != nullptr ? sub : layout.fieldWith(Role::Scale))->weightsPerItem;
  const bool fits = rowLength % span == 0 && rows.fit.matrix.columns % span == 0;
  return fits && (span == 16 || span == 32 || span == kLargestGroup) ? static_cast<int>(span) : 1;
}

GroupSearch plainGroupSearch(int span, Coding coding) {
  return withSpanAndCoding(span, coding, [](auto knownSpan, auto knownCoding) -> GroupSearch {
    return &searchGroup<knownSpan(), knownCoding()>;
  });
}

}  // namespace quantscope
