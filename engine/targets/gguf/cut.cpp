#include "engine/targets/gguf/cut.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "engine/io/memory_source.h"
#include "engine/model/stored_values.h"

namespace quantscope::gguf {

Density::Density(std::int64_t elements, std::int64_t bytes)
    : weights_(elements / std::gcd(elements, bytes)), bytes_(bytes / std::gcd(elements, bytes)) {}

Cutter::Cutter(const Cut& cut, Density density, ByteSink sink)
    : cut_(cut), density_(density), sink_(std::move(sink)) {}

void Cutter::take(std::span<const std::byte> bytes) {
  waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
  const std::int64_t piece = density_.bytesOf(cut_.period);
  std::int64_t done = 0;
  for (; done + piece <= std::ssize(waiting_); done += piece) {
    for (const Range run : cut_.runs) {
      const auto first = waiting_.begin() + done + density_.bytesOf(run.begin);
      taken_.insert(taken_.end(), first, first + density_.bytesOf(run.size()));
    }
  }
  waiting_.erase(waiting_.begin(), waiting_.begin() + done);
  for (std::size_t at = 0; cut_.change && at < taken_.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &taken_[at], sizeof value);
    value = cut_.change(value);
    std::memcpy(&taken_[at], &value, sizeof value);
  }
  if (!taken_.empty()) sink_(taken_);
  taken_.clear();
}

void applyCut(const Cut& cut, StoredTensor& tensor) {
  const auto fill = [cut, source = tensor](std::int64_t first, std::span<float> out) {
    const std::int64_t end = first + std::ssize(out);
    std::int64_t place = first - first % cut.period;
    for (std::int64_t piece = place; piece < end; piece += cut.period) {
      for (const Range run : cut.runs) {
        const Range wanted{std::max(place, first), std::min(place + run.size(), end)};
        const std::int64_t shift = piece + run.begin - place;
        place += run.size();
        if (wanted.begin >= wanted.end) continue;
        std::ranges::copy(floatsOf(source, {wanted.begin + shift, wanted.end + shift}),
                          out.begin() + (wanted.begin - first));
      }
    }
    if (cut.change) std::ranges::transform(out, out.begin(), cut.change);
  };
  tensor.values = computed<float>(cut.elements(), fill);
  tensor.info.type = DataType::F32;
  tensor.info.rearranged = "as llama.cpp holds it";
}

}  // namespace quantscope::gguf
