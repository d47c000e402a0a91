#include "engine/refine/trellis_refiner.h"

#include <tbb/parallel_for.h>

#include <algorithm>

#include "engine/analysis/trellis_preview.h"
#include "engine/calibration/importance.h"
#include "engine/model/load_weights.h"
#include "kernels/comparison.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/fit.h"

namespace quantscope {
namespace {

// A sweep has only one tile of each 16 rows at hand, so a GPU needs many rows.
constexpr std::int64_t kGpuSweepWeights = std::int64_t{1} << 26;
constexpr std::int64_t kHostChunkWeights = std::int64_t{1} << 22;

/// Calls `move(in the tensor's planes, in the chunk's own, bytes)` for each piece of a chunk.
template <typename AnyPlanes, typename Move>
void forEachPieceOf(const Layout& layout, const Chunk& chunk, AnyPlanes& planes,
                    const ItemWriter& own, const Move& move) {
  for (int plane = 0; plane < std::ssize(planes); ++plane) {
    std::byte* next = own.planes[plane];
    for (const Range piece : layout.piecesOf(plane, chunk)) {
      move(&planes[plane][piece.begin], std::exchange(next, next + piece.size()), piece.size());
    }
  }
}

std::vector<float> inputScalesForFeedback(const PreparedModel& model, std::size_t tensor,
                                          const Layout& layout) {
  trellis::ColumnEnergies energies(layout.matrix().columns);
  for (const Chunk& chunk : layout.chunks({0, layout.matrix().size()}, kHostChunkWeights)) {
    const std::vector<float> weights = floatsOf(model, tensor, chunk.weights());
    energies.add({weights.data(), FloatType::F32, std::ssize(weights)});
  }
  const auto importance = normalizedImportance(model.calibrationOf(tensor)->importanceOf(0));
  return energies.inputScales(importance ? *importance : std::span<const float>(),
                              trellis::Rounding::WithFeedback);
}

/// For four Hessians, the weights of a sweep with their feedback, and the searches' paths.
std::int64_t deviceBytesFor(Matrix padded) {
  constexpr std::int64_t kPaths = std::int64_t{160} << 20;
  return 16 * padded.columns * padded.columns + 9 * std::min(padded.size(), kGpuSweepWeights) +
         kPaths;
}

}  // namespace

Losses sweepTrellis(Quantizer& quantizer, const ModelPointer& model, const Hessian& hessian,
                    Damping damping, const TensorResult& start, std::int64_t expert, Planes& planes,
                    Task& task) {
  const Calibration& calibration = *model->calibrationOf(start.tensor);
  const Fit& fit = start.fit.value();
  const bool stacked = calibration.experts > 1;
  if (fit.matrix.columns != hessian.size) return {};
  if (stacked && calibration.outputs % trellis::kRotation != 0) return {};
  const Layout layout(fit.scheme, fit.matrix);
  const std::vector<float> scales =
      stacked ? *fit.inputScales : inputScalesForFeedback(*model, start.tensor, layout);

  Losses losses;
  std::int64_t most = 0;
  quantizer.useDevice(model, [&](DeviceContext& device) {
    const bool onGpu = device.backend->hasOwnMemory();
    if (hessian.onDevice && !onGpu) throw DeviceError("the GPU has failed");
    const std::int64_t bytes = deviceBytesFor(trellis::paddedOf(fit.matrix));
    if (onGpu && bytes > device.trellis.roomBytes) {
      device.trellis.room = device.store.setAside(device.trellis.roomBytes = bytes);
    }
    if (!device.trellis.solver) device.trellis.solver = device.backend->makeTrellisSolver();
    TrellisSolver& solver = *device.trellis.solver;
    if (!solver.factor(hessian.values, hessian.size, damping, scales)) return;
    most = onGpu ? kGpuSweepWeights : kHostChunkWeights;
    // Plain errors are unrelated, and those of a column go with its scale.
    losses.before = start.statistics.errorSquares / static_cast<double>(calibration.experts) *
                    solver.meanDiagonal(*fit.inputScales);
  });
  if (most == 0) return {};

  const std::int64_t size = calibration.expertSize();
  const std::int64_t each =
      roundUp(ceilDiv(calibration.outputs, ceilDiv(size, most)), trellis::kRotation);
  for (const Chunk& chunk :
       layout.chunks({expert * size, (expert + 1) * size}, each * hessian.size)) {
    const std::vector<float> weights = floatsOf(*model, start.tensor, chunk.weights());
    quantizer.useDevice(model, [&](DeviceContext& device) {
      if (!device.trellis.solver) throw DeviceError("the GPU has failed");
      const auto [coded, loss] = device.trellis.solver->solve(
          weights, chunk, fit.scheme.type->bits, [&](std::int64_t) { task.advance(0); });
      losses.after += loss;
      const Layout own(fit.scheme, chunk.matrix);
      const ItemWriter items(own);
      coded.write(items.planes);
      forEachPieceOf(layout, chunk, planes, items, [](auto* whole, auto* part, std::int64_t bytes) {
        std::copy_n(part, bytes, whole);
      });
    });
  }
  return losses;
}

Statistics measureTrellis(Quantizer& quantizer, const ModelPointer& model,
                          const TensorResult& start, const Planes& planes, CalibratedSums& sums,
                          Task& task) {
  const Fit& fit = start.fit.value();
  const Layout layout(fit.scheme, fit.matrix);
  Statistics all;
  for (const Chunk& chunk : chunksByOutput(layout, *sums.calibration, kHostChunkWeights)) {
    task.advance(0);
    const std::vector<float> weights = floatsOf(*model, start.tensor, chunk.weights());
    std::vector<float> decoded(weights.size());
    const std::vector<Chunk> bands = layout.chunks(chunk.weights(), 1);
    std::vector<Statistics> parts(bands.size());
    const auto measureBand = [&](std::size_t i) {
      const Layout own(fit.scheme, bands[i].matrix);
      const ItemWriter items(own);
      forEachPieceOf(
          layout, bands[i], planes, items,
          [](auto* whole, auto* part, std::int64_t bytes) { std::copy_n(whole, bytes, part); });
      const std::int64_t first = bands[i].firstWeight - chunk.firstWeight;
      const std::span values = std::span(decoded).subspan(first, own.matrix().size());
      trellis::CodedMatrix::read({own, items.planes}).decode(values.data());
      parts[i] = differenceOf(std::span(weights).subspan(first, values.size()), values,
                              bands[i].firstWeight)
                     .statistics;
      countStored({fit.scheme, bands[i], {items.planes.begin(), items.planes.end()}}, parts[i]);
    };
    quantizer.useDevice(model, [&](DeviceContext& device) {
      tbb::parallel_for(std::size_t{0}, bands.size(), measureBand);
      addCalibratedErrors(device, sums, fit, chunk.firstWeight, weights, decoded, task);
    });
    for (const Statistics& part : parts) all.merge(part);
  }
  return all;
}

}  // namespace quantscope
