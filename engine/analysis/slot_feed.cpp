#include "engine/analysis/slot_feed.h"

#include <utility>

namespace quantscope {

void SlotFeed::Entry::attempt(const std::function<void()>& step) {
  try {
    if (!failure) step();
  } catch (...) {
    failure = std::current_exception();
  }
}

SlotFeed::SlotFeed(Backend& backend, int threads, std::int64_t pieceBytes)
    : backend_(backend), pieceBytes_(pieceBytes), queues_(threads) {
  queues_.front() = backend.makeCopyQueue();
}

void SlotFeed::start() {
  buffers_ = backend_.allocateStaging(2 * pieceBytes_ * std::ssize(queues_));
  for (std::unique_ptr<CopyQueue>& queue : queues_) {
    if (!queue) queue = backend_.makeCopyQueue();
    std::byte* buffers = buffers_.get() + 2 * pieceBytes_ * std::ssize(threads_);
    threads_.emplace_back(
        [this, &own = *queue, buffers](const std::stop_token& stop) { work(stop, own, buffers); });
  }
}

SlotFeed::Ticket SlotFeed::add(std::vector<Piece> pieces) {
  if (threads_.empty()) start();
  const std::scoped_lock lock(mutex_);
  for (Piece& piece : pieces) entries_.push_back({std::move(piece)});
  added_.notify_all();
  return dropped_ + entries_.size();
}

void SlotFeed::wait(Ticket ticket) {
  std::unique_lock lock(mutex_);
  awaited_ = ticket;
  arrived_.wait(lock, [this] { return ended_ >= awaited_; });
  for (; dropped_ < ticket; ++dropped_) {
    if (entries_.front().failure) std::rethrow_exception(entries_.front().failure);
    entries_.pop_front();
  }
}

void SlotFeed::clear() {
  std::unique_lock lock(mutex_);
  entries_.resize(begun_ - dropped_);
  awaited_ = begun_;
  arrived_.wait(lock, [this] { return ended_ >= awaited_; });
  entries_.clear();
  dropped_ = begun_ = ended_ = awaited_ = 0;
}

/// One piece crosses the bus while the next is read.
void SlotFeed::work(const std::stop_token& stop, CopyQueue& queue, std::byte* buffers) {
  Entry* crossing = nullptr;
  for (std::int64_t turn = 0;; ++turn) {
    Entry* const next = take(stop, crossing == nullptr);
    if (!next && !crossing) return;
    std::byte* const buffer = buffers + turn % 2 * pieceBytes_;
    if (next) next->attempt([&] { next->piece.read(buffer); });
    if (crossing) {
      crossing->attempt([&] { queue.wait(); });
      end(*crossing);
    }
    if (next) next->attempt([&] { queue.start(next->piece.to, buffer, next->piece.bytes); });
    crossing = next;
  }
}

/// Null if none is left. If it `waits`, that is only so after a stop.
SlotFeed::Entry* SlotFeed::take(const std::stop_token& stop, bool waits) {
  std::unique_lock lock(mutex_);
  const auto isAnyLeft = [this] { return begun_ - dropped_ < entries_.size(); };
  if (waits) added_.wait(lock, stop, isAnyLeft);
  return isAnyLeft() ? &entries_[begun_++ - dropped_] : nullptr;
}

void SlotFeed::end(Entry& entry) {
  const std::scoped_lock lock(mutex_);
  entry.hasEnded = true;
  const bool wasAwaited = ended_ < awaited_;
  while (ended_ < begun_ && entries_[ended_ - dropped_].hasEnded) ++ended_;
  if (wasAwaited && ended_ >= awaited_) arrived_.notify_one();
}

}  // namespace quantscope
