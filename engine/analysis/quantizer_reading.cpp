// The members of Quantizer that read a result's bytes and values.

#include <algorithm>

#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/pages.h"
#include "engine/analysis/quantizer_state.h"
#include "engine/calibration/importance.h"
#include "engine/model/float_conversion.h"
#include "kernels/schemes/traits.h"

namespace quantscope {

std::vector<std::byte*> Quantizer::State::planesFor(const Layout& layout, const Chunk& chunk,
                                                    bool onDevice) {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
    offsets.push_back(bytes);
    bytes += roundUp(layout.bytesOf(plane, chunk), SlabPool::kAlignment);
  }
  if (!onDevice && bytes > outputBytes) {
    outputBytes = 0;
    output.reset();
    output = device->backend->allocateStaging(bytes);
    outputBytes = bytes;
  }
  std::byte* const start = onDevice ? device->values.planes(bytes) : output.get();
  std::vector<std::byte*> planes;
  planes.reserve(offsets.size());
  for (const std::int64_t offset : offsets) planes.push_back(start + offset);
  return planes;
}

template <class Handler>
void Quantizer::State::readChunks(HeldDevice held, const ModelPointer& model,
                                  const TensorResult& result, Range weights, Task& task,
                                  const Handler& handle, bool staysOnDevice) {
  const std::shared_ptr<const Layout> layout = requireLayout(*model, result);
  remember(model);

  // Both outlast a failing GPU, so that the CPU goes on where it stopped.
  std::vector<Chunk> chunks;
  std::size_t done = 0;
  onAnyDevice([&] {
    WeightStore& store = device->store;
    std::optional<WeightStore::Scope> scope;
    if (chunks.empty()) {
      const std::int64_t size =
          std::min(ceilDiv(device->limits.batchWeights, costPerWeight(layout->scheme())),
                   store.weightsPerRead(model->tensors()[result.tensor]));
      chunks = chunksByExpert(*layout, model->calibrationOf(result.tensor), weights, size);
    }
    for (; done < chunks.size(); ++done) {
      pause(held, scope);
      const Chunk& chunk = chunks[done];
      std::optional<Weights> fetched;
      const std::function<Weights()> fetch = [&] {
        const WeightRange own{result.tensor, chunk.weights()};
        const WeightRange next{result.tensor,
                               chunks[std::min(done + 1, chunks.size() - 1)].weights()};
        if (!scope) scope.emplace(store, *model);
        if (!fetched) fetched = store.fetch({&own, 1}, {&next, 1}).front();
        return *fetched;
      };
      const std::vector<std::byte*> planes = planesFor(*layout, chunk, staysOnDevice);
      result.packed->readChunk({*model, result, *layout, *device->backend, task}, chunk, fetch,
                               planes);
      handle(*layout, chunk, planes, fetch);
    }
  });
}

template <class Writer>
void Quantizer::State::readOriginals(const HeldDevice& /*held*/, const ModelPointer& model,
                                     std::span<const ValueJob> jobs, const Writer& write) {
  remember(model);
  onAnyDevice([&] {
    WeightStore& store = device->store;
    const WeightStore::Scope scope(store, *model);
    std::vector<std::pair<const ValueJob*, WeightRange>> pieces;
    for (const ValueJob& job : jobs) {
      const TensorInfo& tensor = model->tensors()[job.tensor];
      store.reserve(job.tensor);
      const std::int64_t size = store.weightsPerRead(tensor);
      for (std::int64_t at = 0; at < tensor.elements(); at += size) {
        pieces.push_back({&job, {job.tensor, {at, std::min(tensor.elements(), at + size)}}});
      }
    }
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const auto& [job, piece] = pieces[i];
      const WeightRange& next = pieces[std::min(i + 1, pieces.size() - 1)].second;
      write(*job, piece.weights.begin, store.fetch({&piece, 1}, {&next, 1}).front());
    }
  });
}

void Quantizer::readPacked(const ModelPointer& model, const TensorResult& result, Task& task,
                           const PlaneSink& sink) {
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  std::optional<Chunk> previous;
  const auto send = [&](const Layout& layout, const Chunk& chunk, const auto& planes, const auto&) {
    for (int plane = 0; plane < std::ssize(planes); ++plane) {
      // A record that the chunks share is sent once.
      const std::vector<Range> sent =
          previous ? layout.piecesOf(plane, *previous) : std::vector<Range>();
      const std::byte* from = planes[plane];
      for (const Range& piece : layout.piecesOf(plane, chunk)) {
        if (std::ranges::find(sent, piece) == sent.end()) {
          sink(plane, piece.begin, {from, from + piece.size()});
        }
        from += piece.size();
      }
    }
    previous = chunk;
    task.advance(chunk.matrix.size() * bytesOf(tensor.type));
  };
  state_->readChunks(holdDevice(lock_), model, result, {0, tensor.elements()}, task, send);
}

void Quantizer::reconstruct(const ModelPointer& model, const TensorResult& result, Range weights,
                            Task& task, const ValueSink& sink) {
  if (model->fixed && !result.fit)
    return model->fixed->reconstruct(result.tensor, weights, task, sink);
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  std::vector<std::byte> stored;
  std::vector<float> originals;
  std::vector<float> decoded;
  const auto decode = [&](const Layout& layout, const Chunk& chunk, const auto& planes,
                          const std::function<Weights()>& fetch) {
    const Range wanted = intersection(weights, chunk.weights());
    if (wanted.empty()) return;
    Backend& backend = *state_->device->backend;
    decoded.resize(chunk.matrix.size());
    const DecodeJob job{layout.scheme(), chunk, {planes.begin(), planes.end()}, decoded.data()};
    backend.decode({&job, 1});

    const std::int64_t skipped = wanted.begin - chunk.firstWeight;
    const Weights part = fetch().slice(skipped, wanted.size());
    stored.resize(part.count * bytesOf(part.type));
    backend.copy(stored.data(), part.data, std::ssize(stored));
    originals.resize(part.count);
    widen({stored.data(), part.type, part.count}, originals.data());
    sink(wanted, originals, std::span(decoded).subspan(skipped, wanted.size()));
    task.advance(wanted.size() * bytesOf(tensor.type));
  };
  state_->readChunks(holdDevice(lock_), model, result, weights, task, decode);
}

void Quantizer::writeValues(const ModelPointer& model, std::span<const ValueJob> jobs, bool toSlot,
                            Task& task) {
  const auto writer = [&]() -> ValueWriter& {
    task.advance(0);
    if (toSlot && !state_->device->backend->hasOwnMemory()) throw DeviceError(state_->info.whyCpu);
    return state_->device->values;
  };
  const auto placeOf = [&](const ValueJob& job, std::int64_t weight) {
    return ValueWriter::Place{job.out + weight * bytesOf(job.type), job.type, toSlot};
  };
  std::vector<ValueJob> originals;
  for (const ValueJob& job : jobs) {
    const TensorInfo& tensor = model->tensors().at(job.tensor);
    const Range whole{0, tensor.elements()};
    if (!isFloating(tensor.type)) {
      std::vector<std::byte> bytes(tensor.readableBytes());
      model->read(job.tensor, 0, bytes);
      const HeldDevice held = holdDevice(lock_);
      writer().copy(bytes, job.out);
    } else if (job.result == nullptr || !job.result->assignment.scheme) {
      originals.push_back(job);
    } else if (model->fixed && !job.result->fit) {
      Task uncounted = task.part(0);
      model->fixed->reconstruct(job.tensor, whole, uncounted, [&](Range at, auto, auto decoded) {
        const HeldDevice held = holdDevice(lock_);
        writer().write({decoded.data(), FloatType::F32, at.size()}, placeOf(job, at.begin));
      });
    } else {
      const bool rounds = model->policy && model->policy->storesDecoded();
      const auto decode = [&](const Layout& layout, const Chunk& chunk, const auto& planes, auto&) {
        writer().decode({layout.scheme(), chunk, {planes.begin(), planes.end()}},
                        rounds ? loadedType(tensor.type) : FloatType::F32,
                        placeOf(job, chunk.firstWeight));
      };
      state_->readChunks(holdDevice(lock_), model, *job.result, whole, task, decode,
                         job.result->packed == recomputedBytes());
    }
  }
  state_->readOriginals(holdDevice(lock_), model, originals,
                        [&](const ValueJob& job, std::int64_t first, const Weights& weights) {
                          writer().write(weights, placeOf(job, first));
                        });
}

BytePage Quantizer::bytes(const PreparedModel& model, const TensorResult& result, int plane,
                          Range range, Task& task) {
  const HeldDevice held = holdDevice(lock_);
  return state_->onAnyDevice(
      [&] { return readBytePage(*state_->device->backend, model, result, plane, range, task); });
}

WeightPage Quantizer::readings(const PreparedModel& model, const TensorResult& result,
                               Range weights, Task& task) {
  const HeldDevice held = holdDevice(lock_);
  return state_->onAnyDevice(
      [&] { return readWeightPage(*state_->device->backend, model, result, weights, task); });
}

}  // namespace quantscope
