#include "engine/analysis/meters/output_meter.h"

#include <algorithm>
#include <cmath>

#include "engine/model/load_weights.h"

namespace quantscope {
namespace {

/// Samples are loaded in runs of this many rows. Fewer would leave tensor cores waiting for memory.
constexpr std::int64_t kTokensAtOnce = 1024;

}  // namespace

OutputMeter::OutputMeter(Device& device, const WorkLimits& limits, std::int64_t batchValues)
    : backend_(device),
      limits_(limits),
      batchValues_(batchValues),
      multiplier_(device.makeMultiplier()) {}

void OutputMeter::measure(std::span<const Operand> operands, Task& task) {
  clearBatch();  // A stop or a failure may have left one.
  for (const Operand& operand : operands) {
    const Calibration& calibration = *operand.calibration;
    useFile(calibration.activations);
    const auto [tensor, rows] = calibration.samples[operand.expert];
    const std::int64_t most = std::max<std::int64_t>(1, batchValues_ / operand.outputs);
    for (std::int64_t first = rows.begin; first < rows.end;) {
      const std::int64_t offset = (first - rows.begin) % kTokensAtOnce;
      const Range run{first - offset, std::min(first - offset + kTokensAtOnce, rows.end)};
      const std::int64_t count = std::min(most, run.end - first);
      if (waitingValues_ + count * operand.outputs > batchValues_) {
        flush();
        task.advance(0);
      }
      const std::byte* inputs = inputsOf(calibration, {tensor, run});
      products_.push_back({.a = inputs + offset * calibration.inputs * bytesOf(type()),
                           .b = operand.matrix,
                           .rows = count,
                           .columns = operand.outputs,
                           .depth = calibration.inputs,
                           .transposeB = !calibration.inputsFirst});
      sums_.push_back(operand.squares);
      waitingValues_ += count * operand.outputs;
      first += count;
    }
  }
  flush();
}

void OutputMeter::releaseClosedFile() {
  if (!file_.expired()) return;
  kept_.clear();
  keptBytes_ = 0;
}

void OutputMeter::useFile(const std::shared_ptr<const Model>& file) {
  if (file_.lock() == file) return;
  flush();
  file_.reset();
  releaseClosedFile();
  file_ = file;
}

const std::byte* OutputMeter::inputsOf(const Calibration& calibration, const Samples& samples) {
  const Key key{samples.tensor, samples.rows.begin, samples.rows.end};
  for (const auto* place : {&kept_, &passing_}) {
    if (const auto found = place->find(key); found != place->end()) return found->second.get();
  }
  const DataType wanted = type() == FloatType::BF16 ? DataType::BF16 : DataType::F32;
  const Range inputs{samples.rows.begin * calibration.inputs,
                     samples.rows.end * calibration.inputs};
  const std::int64_t bytes = inputs.size() * bytesOf(wanted);
  std::vector<std::byte> values(bytes);
  readAs(wanted, *calibration.activations, samples.tensor, inputs, values.data());
  const bool keeps = mayKeep(bytes);
  Buffer memory = allocateOn(backend_, bytes);
  backend_.copy(memory.get(), values.data(), bytes);
  if (keeps) {
    keptBytes_ += bytes;
  } else {
    waitingValues_ += bytes / bytesOf(type());
  }
  return (keeps ? kept_ : passing_).emplace(key, std::move(memory)).first->second.get();
}

bool OutputMeter::mayKeep(std::int64_t bytes) const {
  if (keptBytes_ + bytes > limits_.residentBytes / 2) return false;
  return !backend_.hasOwnMemory() || backend_.freeDeviceMemory() - bytes > limits_.headroomBytes;
}

void OutputMeter::flush() {
  if (products_.empty()) return;
  const auto roomFor = [&](const Product& product) {
    return roundUp(product.rows * product.columns * bytesOf(type()), kMatrixAlignment);
  };
  std::int64_t bytes = 0;
  for (const Product& product : products_) bytes += roomFor(product);
  std::byte* next = outputs_.hold(bytes);
  std::vector<Weights> outputs;
  for (Product& product : products_) {
    product.c = next;
    outputs.push_back({next, type(), product.rows * product.columns});
    next += roomFor(product);
  }

  multiplier_->multiply(products_);
  const std::vector<Profile> profiles = backend_.profile(outputs);
  for (std::size_t i = 0; i < profiles.size(); ++i) {
    *sums_[i] += profiles[i].nonFinite > 0 ? NAN : profiles[i].sumSquares;
  }
  clearBatch();
}

void OutputMeter::clearBatch() {
  products_.clear();
  sums_.clear();
  passing_.clear();
  waitingValues_ = 0;
}

}  // namespace quantscope
