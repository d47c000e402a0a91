#pragma once

#include <tbb/task_arena.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/analysis/slab_pool.h"
#include "engine/analysis/slot_feed.h"
#include "engine/model/model.h"

namespace quantscope {

/// Consecutive weights of one tensor.
struct WeightRange {
  std::size_t tensor = 0;
  Range weights;
};

/// Brings one model's weights to a back end. A tensor with a slot stays there once it is read:
/// in device memory, or in host memory for the CPU. A large one goes to a GPU through the SlotFeed.
/// All else passes through two staging buffers, of which one is filled while the back end works on
/// the other.
class WeightStore {
 public:
  /// Gives the store a model to read from. When it ends, no read is in flight.
  class Scope {
   public:
    Scope(WeightStore& store, const Model& model);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    WeightStore& store_;
  };

  WeightStore(Backend& backend, const WorkLimits& limits, tbb::task_arena& threads);

  /// Frees the weights if they are this model's.
  void forget(std::uint64_t model);

  /// The most bytes that it could keep on the device.
  std::int64_t capacity() const { return pool_.capacity(); }

  /// Leaves `bytes` of those unused for as long as the result lives, and frees weights if it must.
  std::shared_ptr<const void> lend(std::int64_t bytes);

  /// The same, beside what is lent.
  std::shared_ptr<const void> setAside(std::int64_t bytes);

  /// How many of a tensor's weights fill a staging buffer.
  std::int64_t weightsPerRead(const TensorInfo& tensor) const;

  // The rest is for use within a Scope.

  /// Gives a tensor a slot if there is room.
  void reserve(std::size_t tensor);
  bool hasSlot(std::size_t tensor) const { return slots_[tensor].room.data != nullptr; }
  bool isResident(const WeightRange& slice) const;

  /// The staging room that fetching a slice takes: none if it is resident.
  std::int64_t bytesToRead(const WeightRange& slice) const;

  /// The weights of each slice, valid until the next call. Meanwhile it starts to read `next`,
  /// which is a guess: a wrong one costs only time.
  std::vector<Weights> fetch(std::span<const WeightRange> slices,
                             std::span<const WeightRange> next = {});

  /// What `fetch` has just given for a slice, or would give for a resident one. Any thread may ask.
  Weights locate(const WeightRange& slice) const;

 private:
  struct Slot {
    SlabPool::Room room;
    std::int64_t filled = 0;   ///< This many weights from the tensor's start are there.
    std::int64_t ordered = 0;  ///< This many are there, or were given to the feed.
  };

  /// Weights that the feed is to bring.
  struct Order {
    std::vector<WeightRange> slices;
    SlotFeed::Ticket ticket = 0;
  };

  /// What a Load holds of one tensor.
  struct Portion {
    std::size_t tensor = 0;
    Range weights;
    bool toSlot = false;
    std::int64_t stagedAt = 0;
  };

  struct Scratch {
    Buffer memory;
    std::int64_t size = 0;
  };

  /// One staging buffer, with what it holds or is being filled with.
  struct Load {
    std::vector<Portion> portions;
    std::unordered_map<std::size_t, std::size_t> portionOfTensor;
    std::int64_t stagedBytes = 0;
    Scratch staging;
    std::future<void> reading;  ///< Last, so that it ends before the rest is destroyed.

    void clear();
    const Portion* find(const WeightRange& slice) const;
  };

  FloatType typeOf(std::size_t tensor) const;
  std::int64_t sizeOf(std::size_t tensor, std::int64_t weights) const;
  std::byte* slotOf(std::size_t tensor, std::int64_t weight) const;
  std::int64_t scratchSizeFor(std::int64_t bytes) const;
  bool isFed(std::size_t tensor) const;
  std::vector<WeightRange> order(std::span<const WeightRange> slices);
  std::vector<SlotFeed::Piece> piecesOf(std::span<const WeightRange> slices) const;
  bool areNeighbours(const WeightRange& first, const WeightRange& second) const;
  void receiveOldestOrder();
  void cancelOrders();
  bool covers(const Load& load, std::span<const WeightRange> slices) const;
  void plan(Load& load, std::span<const WeightRange> slices);
  void read(const Load& load) const;
  void readAhead(std::span<const WeightRange> slices);
  void advanceTo(std::span<const WeightRange> slices, std::span<const WeightRange> next);
  void upload();

  Backend& backend_;
  WorkLimits limits_;
  tbb::task_arena& threads_;
  bool onDevice_;
  SlabPool pool_;

  const Model* model_ = nullptr;
  std::uint64_t modelId_ = 0;
  std::vector<Slot> slots_;
  std::int64_t unplacedBytes_ = 0;

  SlotFeed feed_;
  std::deque<Order> orders_;

  /// Holds the staged weights on the device, so that they cross the bus once for all their uses.
  Scratch transit_;
  std::unique_ptr<Load> current_ = std::make_unique<Load>();
  std::unique_ptr<Load> ahead_ = std::make_unique<Load>();
};

}  // namespace quantscope
