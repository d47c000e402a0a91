#include "engine/analysis/late_measurement.h"

#include <utility>

#include "engine/analysis/warnings.h"
#include "kernels/schemes/traits.h"

namespace quantscope {

bool LateMeasurement::suits(const TensorInfo& tensor, const Assignment& assignment) {
  const Choice& scheme = assignment.scheme;
  // Output error wants other chunks than encoding does, and a mixed scheme is remembered under
  // another name than the one it chooses.
  return scheme && searches(*scheme) && scheme->type->candidates.empty() &&
         !(tensor.calibration && tensor.calibration->activations);
}

LateMeasurement::LateMeasurement(const TensorInfo& tensor, TensorResult fitted)
    : tensor_(tensor), result_(std::move(fitted)) {
  if (tensor.calibration) sheet_.emplace(*tensor.calibration);
}

void LateMeasurement::encode(Device& device, const Layout& layout, const QuantizeJob& job,
                             Task& task) {
  if (!sheet_) return result_.statistics.merge(device.backend->analyze({&job, 1}).front());

  ErrorSheet sheet = *sheet_;
  ErrorSheet* const sheets[] = {&sheet};
  QuantizeJob onDevice = job;
  const std::vector<Statistics> parts = device.analyzeCalibrated({&onDevice, 1}, sheets, task);
  for (int plane = 0; plane < std::ssize(job.planes); ++plane) {
    device.backend->copy(job.planes[plane], onDevice.planes[plane],
                         layout.bytesOf(plane, job.chunk));
  }
  result_.statistics.merge(parts.front());
  sheet_ = std::move(sheet);
}

ResultPointer LateMeasurement::finish() {
  if (sheet_) sheet_->writeTo(result_);
  result_.warnings = warningsAbout(tensor_, result_);
  return std::make_shared<const TensorResult>(std::move(result_));
}

}  // namespace quantscope
