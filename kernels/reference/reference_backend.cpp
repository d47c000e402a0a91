

#include "kernels/codec/load.h"
#include "kernels/codec/scale_rules.h"
#include "kernels/host_backend.h"
#include "kernels/reading.h"
#include "kernels/reference/chunk_quantizer.h"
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
    for (const QuantizeJob& job : jobs) results.push_back(reference::quantizeChunk(job).statistics);
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override { analyze(jobs); }

  std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) override {
    std::vector<ExactSum> sums;
    for (const QuantizeJob& job : jobs) {
      const reference::Findings findings = reference::quantizeChunk(job);
      sums.push_back(what == Survey::Error ? findings.error : findings.blockMaxima);
    }
    return sums;
  }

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
