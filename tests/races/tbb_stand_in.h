#pragma once

// Stands in for oneTBB under ThreadSanitizer. The packaged library is not instrumented, so the
// sanitizer cannot see it hand work over, and suppressing those reports would hide every race in a
// loop's body too. These loops run on plain threads, and share out even the least work.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <future>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tbb {

namespace info {
inline int default_concurrency() { return 3; }
}  // namespace info

template <typename T>
using cache_aligned_allocator = std::allocator<T>;

/// It limits nothing, so that a race shows with any number of threads.
class task_arena {
 public:
  static constexpr int automatic = -1;

  explicit task_arena(int /*threads*/ = automatic) {}

  int max_concurrency() const { return info::default_concurrency(); }

  template <typename Work>
  auto execute(const Work& work) {
    return work();
  }
};

namespace this_task_arena {
inline int max_concurrency() { return info::default_concurrency(); }
}  // namespace this_task_arena

template <typename T>
class enumerable_thread_specific {
 public:
  template <typename... Arguments>
  explicit enumerable_thread_specific(Arguments... arguments)
      : make_([=] { return std::make_unique<T>(arguments...); }) {}

  T& local() {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<T>& own = values_[std::this_thread::get_id()];
    if (!own) own = make_();
    return *own;
  }

 private:
  std::function<std::unique_ptr<T>()> make_;
  std::mutex mutex_;
  std::map<std::thread::id, std::unique_ptr<T>> values_;
};

template <typename Index>
class blocked_range {
 public:
  blocked_range(Index begin, Index end, std::size_t /*grain*/ = 1) : begin_(begin), end_(end) {}

  Index begin() const { return begin_; }
  Index end() const { return end_; }
  std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }
  bool is_divisible() const { return size() > 1; }

  blocked_range share(std::size_t index, std::size_t shares) const {
    return {begin_ + static_cast<Index>(size() * index / shares),
            begin_ + static_cast<Index>(size() * (index + 1) / shares)};
  }

 private:
  Index begin_;
  Index end_;
};

template <typename Index, typename Body>
void parallel_for(const blocked_range<Index>& range, const Body& body) {
  const std::size_t shares = std::min<std::size_t>(range.size(), info::default_concurrency());
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < shares; ++i) {
    others.push_back(std::async(std::launch::async, [&, i] { body(range.share(i, shares)); }));
  }
  if (shares > 0) body(range.share(0, shares));
  for (std::future<void>& other : others) other.get();
}

template <typename Index, typename Body>
void parallel_for(Index begin, Index end, const Body& body) {
  parallel_for(blocked_range<Index>(begin, end), [&](const blocked_range<Index>& share) {
    for (Index i = share.begin(); i < share.end(); ++i) body(i);
  });
}

template <typename Index, typename Body>
void parallel_for(Index begin, Index end, Index step, const Body& body) {
  parallel_for(Index{0}, (end - begin + step - 1) / step, [&](Index i) { body(begin + i * step); });
}

template <typename Items, typename Body>
void parallel_for_each(Items& items, const Body& body) {
  parallel_for(std::ptrdiff_t{0}, std::ssize(items),
               [&](std::ptrdiff_t i) { body(*std::next(items.begin(), i)); });
}

template <typename Index, typename Value, typename Body, typename Join>
Value parallel_deterministic_reduce(const blocked_range<Index>& range, const Value& identity,
                                    const Body& body, const Join& join) {
  auto right = std::async(std::launch::async, [&] { return body(range.share(1, 2), identity); });
  const Value left = body(range.share(0, 2), identity);
  return join(left, right.get());
}

}  // namespace tbb
