#include "kernels/feedback/code_map.h"

#include <algorithm>

#include "kernels/codec/grid_of.h"
#include "kernels/families/plain_records/plain_records.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"
#include "kernels/families/super_blocks/super_blocks.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {

bool hasCodeMap(const Scheme& scheme) {
  return &familyOf(scheme) == &kScaledBlocks || &familyOf(scheme) == &kSuperBlocks ||
         &familyOf(scheme) == &kPlainRecords;
}

CodeMap codeMapOf(const CodedWeights& coded) {
  constexpr int kPieceSize = 1024;
  const Scheme& scheme = coded.fit.scheme;
  const Layout layout(scheme, coded.fit.matrix);
  const std::vector<const std::byte*> planes(coded.planes.begin(), coded.planes.end());
  CodeMap map{codecOf(scheme), codebookOf(scheme, coded.fit.levels),
              gridOf(layout, planes, kPieceSize), superFormatOf(scheme)};
  std::ranges::copy(levelTableOf(scheme, coded.fit.levels), map.levels);
  std::ranges::copy(nestedScaleMap(), map.nestedMap);
  Scheme searched = scheme;
  searched.set(Flag::Search, true);
  const Codec search = codecOf(searched);
  map.leastReach = search.leastReach;
  map.mostReach = search.mostReach;

  for (const Part& part : layout.fields().front().parts) {
    const std::int64_t skipped = map.grid.codes.first - planes[part.plane];
    CodePart& plain = map.parts[map.partCount++];
    plain = {static_cast<std::uint32_t>(part.firstBit - 8 * skipped),
             static_cast<std::uint32_t>(part.width), static_cast<std::uint32_t>(part.shift)};
    for (const Stride& stride : part.strides) {
      plain.counts[plain.strideCount] = static_cast<std::uint32_t>(stride.count);
      plain.bits[plain.strideCount++] = static_cast<std::int32_t>(stride.bits);
    }
  }
  return map;
}

}  // namespace quantscope
