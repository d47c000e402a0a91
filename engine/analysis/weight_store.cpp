#include "engine/analysis/weight_store.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <utility>

#include "engine/model/load_weights.h"

namespace quantscope {
namespace {

constexpr std::int64_t kAlignment = SlabPool::kAlignment;

/// Long enough to hide the cost of a system call, short enough to occupy every thread.
constexpr std::int64_t kWeightsPerThreadRead = std::int64_t{1} << 19;

/// The bus is full long before so many threads are reading.
constexpr int kMostFeedThreads = 32;

/// Pieces of 1 MiB leave the bus idle for a fifth of the time, and larger ones gain nothing more.
std::int64_t feedPieceBytes(const WorkLimits& limits) {
  return std::clamp(roundUp(limits.stagingBytes / 8, kAlignment), kAlignment,
                    std::int64_t{2} << 20);
}

}  // namespace

WeightStore::Scope::Scope(WeightStore& store, const Model& model) : store_(store) {
  store.model_ = &model;
  if (store.modelId_ == model.id() && !store.slots_.empty()) return;

  store.forget(store.modelId_);
  store.modelId_ = model.id();
  store.slots_.resize(model.tensors().size());
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    if (!isFloating(model.tensors()[i].type)) continue;
    store.unplacedBytes_ += roundUp(store.sizeOf(i, model.tensors()[i].elements()), kAlignment);
  }
}

WeightStore::Scope::~Scope() {
  store_.cancelOrders();
  store_.ahead_->clear();
  store_.current_->clear();
  store_.model_ = nullptr;
}

void WeightStore::Load::clear() {
  if (reading.valid()) reading.wait();
  reading = {};
  portions.clear();
  portionOfTensor.clear();
  stagedBytes = 0;
}

const WeightStore::Portion* WeightStore::Load::find(const WeightRange& slice) const {
  const auto found = portionOfTensor.find(slice.tensor);
  if (found == portionOfTensor.end()) return nullptr;
  const Portion& portion = portions[found->second];
  const bool within =
      portion.weights.begin <= slice.weights.begin && slice.weights.end <= portion.weights.end;
  return within ? &portion : nullptr;
}

WeightStore::WeightStore(Backend& backend, const WorkLimits& limits, tbb::task_arena& threads)
    : backend_(backend),
      limits_(limits),
      threads_(threads),
      onDevice_(backend.hasOwnMemory()),
      pool_(backend, limits),
      feed_(backend, std::min(threads.max_concurrency(), kMostFeedThreads),
            feedPieceBytes(limits)) {}

void WeightStore::forget(std::uint64_t model) {
  if (model != modelId_) return;
  cancelOrders();
  slots_.clear();
  unplacedBytes_ = 0;
  pool_.clear();
}

std::shared_ptr<const void> WeightStore::lend(std::int64_t bytes) {
  std::shared_ptr<const void> loan = pool_.lend(bytes);
  if (pool_.holdsTooMuch()) forget(modelId_);
  return loan;
}

std::shared_ptr<const void> WeightStore::setAside(std::int64_t bytes) {
  std::shared_ptr<const void> room = pool_.setAside(bytes);
  if (pool_.holdsTooMuch()) forget(modelId_);
  return room;
}

void WeightStore::reserve(std::size_t tensor) {
  if (hasSlot(tensor)) return;
  const std::int64_t bytes = sizeOf(tensor, model_->tensors()[tensor].elements());
  slots_[tensor].room = pool_.take(bytes, unplacedBytes_);
  if (hasSlot(tensor)) unplacedBytes_ -= roundUp(bytes, kAlignment);
}

bool WeightStore::isResident(const WeightRange& slice) const {
  return slice.weights.end <= slots_[slice.tensor].filled;
}

std::int64_t WeightStore::bytesToRead(const WeightRange& slice) const {
  return isResident(slice) ? 0 : roundUp(sizeOf(slice.tensor, slice.weights.size()), kAlignment);
}

std::int64_t WeightStore::weightsPerRead(const TensorInfo& tensor) const {
  return std::min(limits_.jobWeights, limits_.stagingBytes / bytesOf(loadedType(tensor.type)));
}

std::vector<Weights> WeightStore::fetch(std::span<const WeightRange> slices,
                                        std::span<const WeightRange> next) {
  const std::vector<WeightRange> staged = order(slices);
  const std::vector<WeightRange> stagedNext = order(next);
  if (covers(*current_, staged)) {
    readAhead(stagedNext);
  } else {
    advanceTo(staged, stagedNext);
  }
  for (const WeightRange& slice : slices) {
    while (slice.weights.end <= slots_[slice.tensor].ordered && !isResident(slice)) {
      receiveOldestOrder();
    }
  }
  std::vector<Weights> weights;
  weights.reserve(slices.size());
  for (const WeightRange& slice : slices) weights.push_back(locate(slice));
  return weights;
}

FloatType WeightStore::typeOf(std::size_t tensor) const {
  return loadedType(model_->tensors()[tensor].type);
}

std::int64_t WeightStore::sizeOf(std::size_t tensor, std::int64_t weights) const {
  return weights * bytesOf(typeOf(tensor));
}

std::byte* WeightStore::slotOf(std::size_t tensor, std::int64_t weight) const {
  return slots_[tensor].room.data + sizeOf(tensor, weight);
}

/// Pinning memory is slow, so a small model gets small buffers and a large one grows them seldom.
std::int64_t WeightStore::scratchSizeFor(std::int64_t bytes) const {
  return std::max(bytes, std::min(8 * bytes, limits_.stagingBytes));
}

/// Small tensors are staged, where neighbours share one copy.
bool WeightStore::isFed(std::size_t tensor) const {
  return feed_.isUsable() && hasSlot(tensor) &&
         sizeOf(tensor, model_->tensors()[tensor].elements()) >= feed_.pieceBytes() / 4;
}

/// Gives the feed the slices that continue a slot of its own, and returns the others.
std::vector<WeightRange> WeightStore::order(std::span<const WeightRange> slices) {
  std::vector<WeightRange> fed;
  std::vector<WeightRange> others;
  std::unordered_map<std::size_t, std::int64_t> ends;
  for (const auto& [tensor, weights] : slices) {
    if (weights.end <= slots_[tensor].ordered || isResident({tensor, weights})) continue;
    std::int64_t& end = ends.try_emplace(tensor, slots_[tensor].ordered).first->second;
    if (weights.begin > end || !isFed(tensor)) {
      others.push_back({tensor, weights});
    } else if (weights.end > end) {
      fed.push_back({tensor, {std::exchange(end, weights.end), weights.end}});
    }
  }
  if (fed.empty()) return others;
  orders_.push_back({fed, feed_.add(piecesOf(fed))});
  for (const WeightRange& slice : fed) slots_[slice.tensor].ordered = slice.weights.end;
  return others;
}

/// A large slice is cut up, and tensors that are neighbours on the device share a piece.
std::vector<SlotFeed::Piece> WeightStore::piecesOf(std::span<const WeightRange> slices) const {
  std::vector<std::vector<WeightRange>> groups;
  const auto bytesUpTo = [&](const WeightRange& first, const WeightRange& last) {
    return slotOf(last.tensor, last.weights.end) - slotOf(first.tensor, first.weights.begin);
  };
  for (const auto& [tensor, weights] : slices) {
    const std::int64_t step = feed_.pieceBytes() / sizeOf(tensor, 1);
    for (std::int64_t first = weights.begin; first < weights.end; first += step) {
      const WeightRange part{tensor, {first, std::min(weights.end, first + step)}};
      const bool joins = !groups.empty() && areNeighbours(groups.back().back(), part) &&
                         bytesUpTo(groups.back().front(), part) <= feed_.pieceBytes();
      (joins ? groups.back() : groups.emplace_back()).push_back(part);
    }
  }

  std::vector<SlotFeed::Piece> pieces;
  for (const std::vector<WeightRange>& parts : groups) {
    std::byte* const to = slotOf(parts.front().tensor, parts.front().weights.begin);
    const auto read = [this, parts, to](std::byte* buffer) {
      for (const auto& [tensor, weights] : parts) {
        loadWeights(*model_, tensor, weights, buffer + (slotOf(tensor, weights.begin) - to));
      }
    };
    pieces.push_back({read, to, bytesUpTo(parts.front(), parts.back())});
  }
  return pieces;
}

/// Whether only padding lies between the two in their slots.
bool WeightStore::areNeighbours(const WeightRange& first, const WeightRange& second) const {
  const SlabPool::Room& one = slots_[first.tensor].room;
  const SlabPool::Room& other = slots_[second.tensor].room;
  const std::int64_t whole = model_->tensors()[first.tensor].elements();
  return first.weights.end == whole && second.weights.begin == 0 && one.slab == other.slab &&
         other.data - one.data == roundUp(sizeOf(first.tensor, whole), kAlignment);
}

void WeightStore::receiveOldestOrder() {
  const auto& [slices, ticket] = orders_.front();
  feed_.wait(ticket);
  for (const WeightRange& slice : slices) slots_[slice.tensor].filled = slice.weights.end;
  orders_.pop_front();
}

void WeightStore::cancelOrders() {
  feed_.clear();
  for (const Order& open : orders_) {
    for (const auto& [tensor, weights] : open.slices)
      slots_[tensor].ordered = slots_[tensor].filled;
  }
  orders_.clear();
}

bool WeightStore::covers(const Load& load, std::span<const WeightRange> slices) const {
  return std::all_of(slices.begin(), slices.end(), [&](const WeightRange& slice) {
    return isResident(slice) || load.find(slice);
  });
}

void WeightStore::plan(Load& load, std::span<const WeightRange> slices) {
  load.clear();
  for (const WeightRange& slice : slices) {
    if (isResident(slice)) continue;
    const auto [entry, isNew] = load.portionOfTensor.emplace(slice.tensor, load.portions.size());
    const bool toSlot = hasSlot(slice.tensor) && !isFed(slice.tensor);
    if (isNew) load.portions.push_back({slice.tensor, slice.weights, toSlot});
    Range& hull = load.portions[entry->second].weights;
    hull = {std::min(hull.begin, slice.weights.begin), std::max(hull.end, slice.weights.end)};
  }

  for (Portion& portion : load.portions) {
    // The back end may be reading the part of a slot that is filled.
    portion.weights.begin = std::max(portion.weights.begin, slots_[portion.tensor].filled);
    if (portion.toSlot && !onDevice_) continue;
    portion.stagedAt = load.stagedBytes;
    load.stagedBytes += roundUp(sizeOf(portion.tensor, portion.weights.size()), kAlignment);
  }
  if (load.stagedBytes > load.staging.size) {
    load.staging = {};
    const std::int64_t size = scratchSizeFor(load.stagedBytes);
    load.staging = {backend_.allocateStaging(size), size};
  }
}

void WeightStore::read(const Load& load) const {
  std::vector<std::pair<WeightRange, std::byte*>> pieces;
  for (const Portion& portion : load.portions) {
    const auto [begin, end] = portion.weights;
    std::byte* to = portion.toSlot && !onDevice_ ? slotOf(portion.tensor, begin)
                                                 : load.staging.memory.get() + portion.stagedAt;
    for (std::int64_t first = begin; first < end; first += kWeightsPerThreadRead) {
      const WeightRange piece{portion.tensor,
                              {first, std::min(end, first + kWeightsPerThreadRead)}};
      pieces.emplace_back(piece, to + sizeOf(portion.tensor, first - begin));
    }
  }
  threads_.execute([&] {
    tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t i) {
      const auto& [piece, to] = pieces[i];
      loadWeights(*model_, piece.tensor, piece.weights, to);
    });
  });
}

void WeightStore::readAhead(std::span<const WeightRange> slices) {
  if (ahead_->reading.valid() || covers(*current_, slices)) return;
  // They were chosen to fit a buffer, but may have been resident then.
  std::int64_t bytes = 0;
  for (const WeightRange& slice : slices) bytes += bytesToRead(slice);
  if (slices.size() > 1 && bytes > limits_.stagingBytes) return;
  plan(*ahead_, slices);
  ahead_->reading = std::async(std::launch::async, [this, &load = *ahead_] { read(load); });
}

void WeightStore::advanceTo(std::span<const WeightRange> slices,
                            std::span<const WeightRange> next) {
  // A portion that continues a slot also serves a slice that starts in the part already there.
  std::vector<WeightRange> missing(slices.begin(), slices.end());
  for (WeightRange& slice : missing) {
    slice.weights.begin = std::max(slice.weights.begin, slots_[slice.tensor].filled);
  }
  if (ahead_->reading.valid() && covers(*ahead_, missing)) {
    ahead_->reading.get();
  } else {
    plan(*ahead_, slices);
    read(*ahead_);
  }
  std::swap(current_, ahead_);

  for (const Portion& portion : current_->portions) {
    std::int64_t& filled = slots_[portion.tensor].filled;
    if (portion.toSlot && portion.weights.begin <= filled) {
      filled = std::max(filled, portion.weights.end);
    }
  }
  try {
    readAhead(next);
    if (onDevice_) upload();
  } catch (...) {
    // The slots count weights that never arrived.
    for (const Portion& portion : current_->portions) {
      if (portion.toSlot) slots_[portion.tensor].filled = 0;
    }
    throw;
  }
}

void WeightStore::upload() {
  const Load& load = *current_;
  const bool anyPassing = std::any_of(load.portions.begin(), load.portions.end(),
                                      [](const Portion& portion) { return !portion.toSlot; });
  if (anyPassing && load.stagedBytes > transit_.size) {
    transit_ = {};
    const std::int64_t size = scratchSizeFor(load.stagedBytes);
    if (Buffer memory = backend_.tryAllocate(size)) transit_ = {std::move(memory), size};
  }

  // Neighbours in staging are mostly neighbours on the device too, and then share one copy.
  struct Copy {
    std::byte* to = nullptr;
    std::int64_t from = 0;
    std::int64_t bytes = 0;
  };
  std::vector<Copy> copies;
  std::size_t lastSlab = 0;
  bool mayJoin = false;
  for (const Portion& portion : load.portions) {
    if (!portion.toSlot && !transit_.memory) continue;
    const std::size_t slab = portion.toSlot ? slots_[portion.tensor].room.slab : SIZE_MAX;
    const Copy copy{portion.toSlot ? slotOf(portion.tensor, portion.weights.begin)
                                   : transit_.memory.get() + portion.stagedAt,
                    portion.stagedAt, sizeOf(portion.tensor, portion.weights.size())};
    const std::int64_t step = mayJoin ? roundUp(copies.back().bytes, kAlignment) : 0;
    if (mayJoin && slab == lastSlab && copy.to - copies.back().to == step &&
        copy.from - copies.back().from == step) {
      copies.back().bytes = step + copy.bytes;
    } else {
      copies.push_back(copy);
    }
    // Only after a whole tensor is the gap that a joined copy overwrites sure to be padding.
    mayJoin = portion.weights == Range{0, model_->tensors()[portion.tensor].elements()};
    lastSlab = slab;
  }
  for (const Copy& copy : copies) {
    backend_.copy(copy.to, load.staging.memory.get() + copy.from, copy.bytes);
  }
}

Weights WeightStore::locate(const WeightRange& slice) const {
  const Portion* portion = isResident(slice) ? nullptr : current_->find(slice);
  const std::byte* data = nullptr;
  if (!portion || portion->toSlot) {
    data = slotOf(slice.tensor, slice.weights.begin);
  } else {
    const Scratch& holder = transit_.memory ? transit_ : current_->staging;
    data = holder.memory.get() + portion->stagedAt +
           sizeOf(slice.tensor, slice.weights.begin - portion->weights.begin);
  }
  return {data, typeOf(slice.tensor), slice.weights.size()};
}

}  // namespace quantscope
