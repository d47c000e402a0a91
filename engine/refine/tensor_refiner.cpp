#include "engine/refine/tensor_refiner.h"

#include <algorithm>

#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/device_context.h"
#include "engine/model/float_conversion.h"
#include "engine/refine/block_scales.h"
#include "engine/refine/trellis_refiner.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/families/zero_points/zero_points.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMostPieceWeights = std::int64_t{1} << 25;
constexpr int kDescents = 3;
constexpr int kFactorAttempts = 4;

/// Few tokens make H's off-diagonal entries noisy, and damping by its own diagonal shrinks them.
/// The mean's share keeps errors from piling up on inputs that were nearly dead. The numbers were
/// chosen on SmolLM2-135M and -360M, by the divergence on other text.
Damping dampingFor(const Hessian& hessian) {
  constexpr float kLeast = 0.02F;
  constexpr double kPerScarcity = 0.2;
  const double scarcity = static_cast<double>(hessian.size) / std::max(hessian.tokens, 1.0);
  return {kLeast + static_cast<float>(kPerScarcity * scarcity), kLeast};
}

FeedbackSolver& solverOf(DeviceContext& device) {
  if (!device.solver) device.solver = device.backend->makeSolver();
  return *device.solver;
}

/// Some whole rows of a tensor on the device, with the packed bytes that cover them.
class ResidentRows {
 public:
  ResidentRows(DeviceContext& device, const PreparedModel& model, const TensorResult& start,
               Range rows, const Planes& planes)
      : backend_(*device.backend),
        scope_(device.store, model),
        fit_(start.fit.value()),
        layout_(fit_.scheme, fit_.matrix),
        chunk_(layout_.chunks(rows, fit_.matrix.size()).front()),
        first_(rows.begin - chunk_.firstWeight) {
    const WeightRange wanted{start.tensor, rows};
    weights_ = device.store.fetch({&wanted, 1}).front();
    fit_.matrix = chunk_.matrix;
    ownPlanes_ = hasZeroPoints(fit_.scheme) ? 1 : static_cast<int>(planes.size());
    for (int plane = 0; plane < ownPlanes_; ++plane) addPlane(layout_.bytesOf(plane, chunk_));
    if (hasZeroPoints(fit_.scheme)) standInWithFreeOffsets(planes);
    forEachPiece([&](int plane, Range piece, std::byte* resident) {
      backend_.copy(resident, &planes[plane][piece.begin], piece.size());
    });
  }

  CodedWeights coded() const { return {fit_, planes_, first_, weights_, standsIn_}; }
  std::int64_t firstOfChunk() const { return chunk_.firstWeight; }

  void writeTo(Planes& planes) const {
    forEachPiece([&](int plane, Range piece, const std::byte* resident) {
      backend_.copy(&planes[plane][piece.begin], resident, piece.size());
    });
  }

 private:
  std::byte* addPlane(std::int64_t bytes) {
    return planes_.emplace_back(memory_.emplace_back(allocateOn(backend_, bytes)).get());
  }

  /// The solvers know no zero points, so they must keep these scales and change only codes.
  void standInWithFreeOffsets(const Planes& planes) {
    const Range blocks{layout_.blockOf(chunk_.firstWeight),
                       layout_.blockOf(chunk_.weights().end - 1) + 1};
    const FreeOffsets standIn(fit_.scheme, planes[1], planes[2], blocks);
    fit_.scheme = standIn.scheme;
    standsIn_ = true;
    for (const std::vector<float>* numbers : {&standIn.scales, &standIn.offsets}) {
      const std::int64_t bytes = std::ssize(std::as_bytes(std::span(*numbers)));
      backend_.copy(addPlane(bytes), numbers->data(), bytes);
    }
  }

  void forEachPiece(const std::function<void(int, Range, std::byte*)>& visit) const {
    for (int plane = 0; plane < ownPlanes_; ++plane) {
      std::byte* resident = planes_[plane];
      for (const Range& piece : layout_.piecesOf(plane, chunk_)) {
        visit(plane, piece, std::exchange(resident, resident + piece.size()));
      }
    }
  }

  Backend& backend_;
  WeightStore::Scope scope_;
  Fit fit_;
  Layout layout_;
  Chunk chunk_;
  std::int64_t first_;
  Weights weights_;
  std::vector<Buffer> memory_;
  std::vector<std::byte*> planes_;
  int ownPlanes_ = 0;  ///< So many of them are the tensor's.
  bool standsIn_ = false;
};

/// Of the rows whose decoded values are followed by their errors and scales in `floats`.
Statistics statisticsOf(Backend& backend, const Weights& originals, const float* floats,
                        CodeCensus census) {
  const std::int64_t count = originals.count;
  std::vector<Weights> all = {
      originals, {floats, FloatType::F32, count}, {floats + count, FloatType::F32, count}};
  if (census.scales > 0) all.push_back({floats + 2 * count, FloatType::F32, census.scales});
  std::vector<Profile> profiles = backend.profile(all);
  const double weights = profiles[0].sumSquares;
  const double decoded = profiles[1].sumSquares;
  const double errors = profiles[2].sumSquares;
  return {.count = count,
          .errorSquares = errors,
          .decodedSquares = decoded,
          .products = (weights + decoded - errors) / 2,
          .maxError = census.maxError,
          .maxErrorAt = census.maxErrorAt,
          .errors = std::move(profiles[2].values),
          .scales = census.scales > 0 ? std::move(profiles[3].values) : Histogram(),
          .codeUse = std::move(census.codeUse)};
}

}  // namespace

TensorRefiner::TensorRefiner(ModelPointer model, Quantizer& quantizer, Effort effort)
    : model_(std::move(model)), quantizer_(quantizer), effort_(effort) {}

TensorRefiner::~TensorRefiner() {
  try {
    quantizer_.useDevice(model_, [](DeviceContext& device) {
      device.solver.reset();
      device.trellis = {};
    });
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the next refinement frees it.
  }
}

ResultPointer TensorRefiner::startOf(const ResultPointer& rounded, Task& task) {
  Scheme searched = rounded->assignment.scheme.value();
  if (searches(searched)) return rounded;
  searched.set(Flag::Search, true);
  if (nearestScheme(searched) != searched) return rounded;
  const ResultPointer found = quantizer_.analyzeTensor(model_, rounded->tensor, searched, task);
  return found->assignment.scheme == searched ? found : rounded;
}

Planes TensorRefiner::planesOf(const TensorResult& start, Task& task) {
  Planes planes;
  const Layout layout(start.assignment.scheme.value(), start.assignment.matrix);
  for (const Plane& plane : layout.planes()) {
    const auto spare = std::ranges::find(spare_, plane.bytes, std::ranges::ssize);
    planes.push_back(spare == spare_.end() ? std::vector<std::byte>(plane.bytes)
                                           : std::move(*spare));
    if (spare != spare_.end()) spare_.erase(spare);
  }
  quantizer_.readPacked(model_, start, task, [&](int plane, std::int64_t offset, auto bytes) {
    std::ranges::copy(bytes, planes[plane].begin() + offset);
  });
  return planes;
}

void TensorRefiner::recycle(Planes planes) {
  constexpr std::ptrdiff_t kMostSpare = 32;
  std::ranges::move(planes, std::back_inserter(spare_));
  spare_.erase(spare_.begin(), spare_.end() - std::min(kMostSpare, std::ssize(spare_)));
}

FeedbackOutcome TensorRefiner::factor(const Hessian& hessian) {
  const int descents = effort_ == Effort::High ? kDescents : 0;
  FeedbackOutcome outcome = FeedbackOutcome::NoFactor;
  quantizer_.useDevice(model_, [&](DeviceContext& device) {
    if (hessian.onDevice && !device.backend->hasOwnMemory())
      throw DeviceError("the GPU has failed");
    const std::int64_t bytes =
        4 * (hessian.size * hessian.size * (descents > 0 ? 2 : 1) + 3 * kMostPieceWeights);
    if (device.backend->hasOwnMemory() && bytes > roomBytes_) {
      room_ = device.store.setAside(roomBytes_ = bytes);
    }
    Damping damping = dampingFor(hessian);
    for (int attempt = 0; attempt < kFactorAttempts; ++attempt) {
      if (solverOf(device).factor(hessian.values, hessian.size, damping, descents)) {
        hessian_ = hessian;
        damping_ = damping;
        const bool few = hessian.tokens < static_cast<double>(hessian.size);
        outcome = few ? FeedbackOutcome::FewTokens : FeedbackOutcome::Refined;
        if (attempt > 0) outcome = FeedbackOutcome::FailedFactor;
        return;
      }
      damping = {10 * damping.own, 10 * damping.mean};
    }
  });
  return outcome;
}

Losses TensorRefiner::sweep(const TensorResult& start, std::int64_t expert, Planes& planes,
                            Task& task) {
  if (isTrellis(start.fit->scheme)) {
    return sweepTrellis(quantizer_, model_, hessian_, damping_, start, expert, planes, task);
  }
  Losses all;
  for (const Range rows : piecesOf(start, expert)) {
    task.advance(0);
    quantizer_.useDevice(model_, [&](DeviceContext& device) {
      if (!device.solver) throw DeviceError("the GPU has failed");
      const ResidentRows resident(device, *model_, start, rows, planes);
      const Losses losses = device.solver->sweep(resident.coded());
      const bool gains = losses.after < losses.before;
      if (gains) resident.writeTo(planes);
      all += {losses.before, gains ? losses.after : losses.before};
    });
  }
  return all;
}

TensorResult TensorRefiner::measure(const TensorResult& start, const Planes& planes, double share,
                                    Task& task) {
  const Calibration& calibration = *model_->calibrationOf(start.tensor);
  const bool rounds = model_->policy && model_->policy->storesDecoded();
  const FloatType stored =
      rounds ? loadedType(model_->tensors()[start.tensor].type) : FloatType::F32;
  CalibratedSums sums(calibration);
  const bool rotated = isTrellis(start.fit->scheme);
  Statistics errors =
      rotated ? measureTrellis(quantizer_, model_, start, planes, sums, task) : Statistics();
  for (std::int64_t expert = 0; !rotated && expert < calibration.experts; ++expert) {
    for (const Range rows : piecesOf(start, expert)) {
      task.advance(0);
      quantizer_.useDevice(model_, [&](DeviceContext& device) {
        const ResidentRows resident(device, *model_, start, rows, planes);
        const CodedWeights coded = resident.coded();
        const Buffer memory = allocateOn(*device.backend, 9 * rows.size());
        auto* floats = reinterpret_cast<float*>(memory.get());
        CodeCensus census =
            solverOf(device).read(coded, calibration.inputs, stored,
                                  {floats, floats + rows.size(), floats + 2 * rows.size()});
        census.maxErrorAt += resident.firstOfChunk();
        errors.merge(statisticsOf(*device.backend, coded.weights, floats, std::move(census)));

        if (!device.meter) device.meter.emplace(*device.backend, device.limits);
        const ErrorMeter::Piece piece{&sums, rows.begin, coded.weights, floats, coded.fit.perUnit};
        device.meter->measure({&piece, 1}, task);
      });
    }
  }

  TensorResult result = start;
  Statistics& statistics = result.statistics;
  if (isLattice(start.fit->scheme)) {
    statistics.scales = histogramOfScales({start.fit->scheme, start.fit->matrix}, planes);
  }
  if (errors.scales.total() > 0) statistics.scales = std::move(errors.scales);
  statistics.errorSquares = errors.errorSquares;
  statistics.decodedSquares = errors.decodedSquares;
  statistics.products = errors.products;
  statistics.maxError = errors.maxError;
  statistics.maxErrorAt = errors.maxErrorAt;
  statistics.errors = std::move(errors.errors);
  statistics.codeUse = std::move(errors.codeUse);
  sums.writeTo(result);

  const auto lowered = [&](const std::optional<double>& divergence) {
    return divergence ? std::optional(*divergence * share) : std::nullopt;
  };
  result.predictedKl = lowered(start.predictedKl);
  for (std::size_t i = 0; i < std::min(result.experts.size(), start.experts.size()); ++i) {
    result.experts[i].predictedKl = lowered(start.experts[i].predictedKl);
  }
  return result;
}

/// Runs of whole rows, of equal length.
std::vector<Range> TensorRefiner::piecesOf(const TensorResult& start, std::int64_t expert) {
  const Calibration& calibration = *model_->calibrationOf(start.tensor);
  std::int64_t most = kMostPieceWeights;
  quantizer_.useDevice(model_, [&](DeviceContext& device) {
    most = std::min({most, device.limits.batchWeights,
                     device.store.weightsPerRead(model_->tensors()[start.tensor])});
  });
  const std::int64_t count =
      ceilDiv(calibration.outputs, std::max<std::int64_t>(1, most / calibration.inputs));
  const auto startOfPiece = [&](std::int64_t piece) {
    return (expert * calibration.outputs + calibration.outputs * piece / count) *
           calibration.inputs;
  };
  std::vector<Range> pieces;
  pieces.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) pieces.push_back({startOfPiece(i), startOfPiece(i + 1)});
  return pieces;
}

}  // namespace quantscope
