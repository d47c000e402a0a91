#include "engine/analysis/value_writer.h"

namespace quantscope {

void ValueWriter::decode(DecodeJob job, FloatType stored, const Place& to) {
  const bool rounds = stored != FloatType::F32 && stored != to.type;
  if (!rounds && to.type == FloatType::F16 && to.onDevice && device_.decodeToHalves(job, to.data)) {
    return;
  }
  const std::int64_t count = job.chunk.matrix.size();
  const bool direct = !rounds && to.type == FloatType::F32;
  job.values = reinterpret_cast<float*>(direct ? to.data : decoded_.hold(count * 4));
  device_.decode({&job, 1});
  if (direct) return;

  Weights values{job.values, FloatType::F32, count};
  if (rounds) {
    std::byte* halves = rounded_.hold(count * bytesOf(stored));
    device_.convert(values, stored, halves);
    values = {halves, stored, count};
  }
  write(values, to);
}

}  // namespace quantscope
