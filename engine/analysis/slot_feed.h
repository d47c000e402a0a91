#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/backend.h"
#include "kernels/copy_queue.h"

namespace quantscope {

/// Threads that read pieces and send them to a device, in the order in which they were added. Each
/// has two small buffers and a queue of its own, so none waits for another, and a piece is still in
/// the processor's cache when it crosses the bus. Calls come from one thread at a time.
class SlotFeed {
 public:
  struct Piece {
    std::function<void(std::byte*)> read;
    std::byte* to = nullptr;
    std::int64_t bytes = 0;  ///< At most `pieceBytes`.
  };

  /// Stands for all the pieces that were added up to some moment.
  using Ticket = std::size_t;

  /// The threads and their buffers are made for the first piece.
  SlotFeed(Backend& backend, int threads, std::int64_t pieceBytes);

  /// False if the back end has no queues for copies.
  bool isUsable() const { return queues_.front() != nullptr; }
  std::int64_t pieceBytes() const { return pieceBytes_; }

  Ticket add(std::vector<Piece> pieces);

  /// Returns once those pieces are on the device, or throws what the first that failed did.
  void wait(Ticket ticket);

  /// Drops the pieces that are not begun, waits for the others, and so ends all tickets.
  void clear();

 private:
  struct Entry {
    Piece piece;
    bool hasEnded = false;
    std::exception_ptr failure;

    void attempt(const std::function<void()>& step);
  };

  void start();
  void work(const std::stop_token& stop, CopyQueue& queue, std::byte* buffers);
  Entry* take(const std::stop_token& stop, bool waits);
  void end(Entry& entry);

  Backend& backend_;
  std::int64_t pieceBytes_;

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::condition_variable arrived_;
  std::deque<Entry> entries_;
  // These count pieces since the last `clear`.
  std::size_t dropped_ = 0;  ///< From the front of `entries_`, once they were waited for.
  std::size_t begun_ = 0;
  std::size_t ended_ = 0;  ///< With no gap among them.
  Ticket awaited_ = 0;

  Buffer buffers_;
  std::vector<std::unique_ptr<CopyQueue>> queues_;
  std::vector<std::jthread> threads_;  ///< Last, so that they end before the rest is destroyed.
};

}  // namespace quantscope
