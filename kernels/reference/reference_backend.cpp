#include <algorithm>

#include "kernels/codec/load.h"
#include "kernels/codec/scale_rules.h"
#include "kernels/host_backend.h"
#include "kernels/reading.h"
#include "kernels/reference/packed_bits.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/statistics/tally.h"

namespace quantscope {
namespace {

Profile profileOf(const Weights& weights) {
  Profile profile{.count = weights.count};
  DenseHistogram values;
  Extrema extrema;
  for (std::int64_t i = 0; i < weights.count; ++i) {
    const float weight = weightAt(weights.data, weights.type, i);
    if (!isFinite(weight)) {
      ++profile.nonFinite;
      continue;
    }
    extrema.include(weight);
    values.add(weight);
    profile.sumSquares += static_cast<double>(weight) * weight;
  }
  if (profile.nonFinite < profile.count) {
    profile.minimum = extrema.low;
    profile.maximum = extrema.high;
  }
  profile.values = values.sparse();
  return profile;
}

class ChunkQuantizer {
 public:
  explicit ChunkQuantizer(const QuantizeJob& job)
      : job_(job),
        layout_(job.fit->scheme, job.chunk.matrix),
        codec_(codecOf(job.fit->scheme)),
        book_(codebookOf(job.fit->scheme)) {}

  Statistics run() {
    for (std::size_t plane = 0; plane < job_.planes.size(); ++plane) {
      std::fill_n(job_.planes[plane], layout_.planes()[plane].bytes, std::byte{0});
    }
    tally_.sums.maxErrorAt = job_.chunk.firstWeight;
    for (std::int64_t block = 0; block < layout_.blockCount(); ++block) quantize(block);
    return tally_.finish(job_.weights.count, layout_.codeCount());
  }

 private:
  float weight(std::int64_t index) const {
    return weightAt(job_.weights.data, job_.weights.type, index);
  }

  void put(Role role, std::int64_t block, std::int64_t item, std::uint32_t value) {
    if (job_.planes.empty()) return;
    for (const Field& field : layout_.fields()) {
      if (field.role == role) putItem(layout_, job_.planes, field, block, item, value);
    }
  }

  void quantize(std::int64_t block) {
    const Range range = layout_.weightsOf(block);
    const bool shared = job_.fit->scheme.grouping == Grouping::Tensor;
    Extrema extrema;
    for (std::int64_t i = range.begin; i < range.end; ++i) extrema.include(weight(i));
    if (shared) extrema = {job_.fit->minimum, job_.fit->maximum};

    const Scaling scaling = scalingByRule(codec_, extrema);
    put(Role::Scale, block, 0, scaling.scaleBits);
    put(Role::Offset, block, 0, scaling.offsetBits);
    if (!shared || job_.chunk.firstWeight == 0) tally_.addScale(scaling.step.scale, scaling.fate);

    for (std::int64_t i = range.begin; i < range.end; ++i) {
      const Coded coded = codeOf(codec_, book_, scaling.step.normalize(weight(i)));
      const float decoded = scaling.step.decode(coded.level);
      put(Role::Code, block, i - range.begin, coded.code);
      ++tally_.codes[coded.code];
      tally_.errors.add(weight(i) - decoded);
      tally_.addSums(weight(i), decoded, job_.chunk.firstWeight + i);
    }
    if (codec_.packing == Packing::BitPlanes) {
      const Coded zero = codeOf(codec_, book_, scaling.step.normalize(0));
      for (std::int64_t i = range.size(); i % 32 != 0; ++i) put(Role::Code, block, i, zero.code);
    }
  }

  const QuantizeJob& job_;
  Layout layout_;
  Codec codec_;
  Codebook book_;
  Tally tally_;
};

class ReferenceBackend final : public HostBackend {
 public:
  std::string name() const override { return "reference"; }
  std::string deviceName() const override { return "CPU (scalar reference)"; }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Profile> profiles;
    for (const Weights& weights : jobs) profiles.push_back(profileOf(weights));
    return profiles;
  }

  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    std::vector<Statistics> results;
    for (const QuantizeJob& job : jobs) results.push_back(ChunkQuantizer(job).run());
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override { analyze(jobs); }

  void decode(std::span<const DecodeJob> jobs) override {
    for (const DecodeJob& job : jobs) {
      float* next = job.values;
      for (const Reading& reading :
           readWeights(job.scheme, job.chunk, job.planes, job.chunk.weights())) {
        *next++ = reading.decoded;
      }
    }
  }
};

}  // namespace

std::unique_ptr<Backend> makeReferenceBackend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace quantscope
