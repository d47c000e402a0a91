// Times reshape-and-cache of resident bf16 tokens beside a copy of those tokens in the same run.
// Times are medians of whole calls, so they include the check of the slots and the way back.
// Bandwidth counts bytes read and bytes written.
//
//   kv-bench [--cpu]

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "kernels/device.h"
#include "kernels/kv/paged_cache.h"

namespace quantscope {
namespace {

constexpr int kRepetitions = 15;
constexpr std::int64_t kHeads = 8;
constexpr std::int64_t kHeadSize = 128;
constexpr std::int64_t kColumns = kHeads * kHeadSize;
constexpr std::int64_t kPageSlots = 16;

template <typename Work>
double secondsOf(const Work& work) {
  work();
  std::vector<double> times(kRepetitions);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Runs of consecutive slots, anywhere in a cache of twice the size.
std::vector<std::int64_t> slotsIn(std::int64_t tokens, std::int64_t run) {
  std::vector<std::int64_t> runs(2 * tokens / run);
  std::iota(runs.begin(), runs.end(), 0);
  std::ranges::shuffle(runs, std::mt19937(1));
  std::vector<std::int64_t> slots(tokens);
  for (std::int64_t i = 0; i < tokens; ++i) slots[i] = runs[i / run] * run + i % run;
  return slots;
}

void fillNormally(Backend& backend, std::byte* to, std::int64_t count) {
  std::vector<float> values(std::min<std::int64_t>(count, 1 << 22));
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::ranges::generate(values, [&] { return normal(random); });
  std::vector<std::uint16_t> piece(values.size());
  narrow(values, FloatType::BF16, piece.data());
  for (std::int64_t first = 0; first < count; first += std::ssize(piece)) {
    backend.copy(to + 2 * first, piece.data(), 2 * std::ssize(piece));
  }
}

void measure(Backend& backend, KvWriter& writer, std::int64_t count) {
  const std::int64_t partBytes = count * kColumns * 2;
  const Buffer input = backend.tryAllocate(2 * partBytes);
  const Buffer output = backend.tryAllocate(4 * partBytes);
  const Buffer slots = backend.tryAllocate(8 * count);
  if (!input || !output || !slots) throw DeviceError("too little memory for the benchmark");
  fillNormally(backend, input.get(), 2 * count * kColumns);
  const double copy = 4.0 * static_cast<double>(partBytes) /
                      secondsOf([&] { backend.copy(output.get(), input.get(), 2 * partBytes); });
  fmt::print("\n{} tokens; the copy moves {:.0f} GB/s\n", count, copy / 1e9);

  const KvTokens tokens{
      input.get(),
      input.get() + partBytes,
      KvElement::BF16,
      kColumns,
      kColumns,
      {reinterpret_cast<std::int64_t*>(slots.get()), static_cast<std::size_t>(count)}};
  for (const auto& [order, run] : {std::pair("whole pages", kPageSlots), {"single slots", 1}}) {
    backend.copy(slots.get(), slotsIn(count, run).data(), 8 * count);
    for (const auto& [name, layout] :
         {std::pair("flash", KvLayout::Flash), {"split", KvLayout::Split}}) {
      for (const auto& [typeName, type] : {std::pair("bf16", KvElement::BF16),
                                           {"e4m3", KvElement::E4M3},
                                           {"e5m2", KvElement::E5M2}}) {
        const PagedCache cache{
            {layout, type, 2 * count / kPageSlots, kPageSlots, kHeads, kHeadSize},
            output.get(),
            output.get() + 2 * partBytes,
            0.013F,
            0.017F};
        const double seconds = secondsOf([&] { writer.write(tokens, cache); });
        const double speed = static_cast<double>(partBytes * (2 + bytesOf(type))) / seconds;
        fmt::print("  {:13} {} {} {:9.1f} µs {:7.1f} GB/s {:4.0f}% of the copy\n", order, name,
                   typeName, seconds * 1e6, speed / 1e9, 100 * speed / copy);
      }
    }
  }
}

void run(bool onCpu) {
  const auto backend = onCpu ? makeCpuDevice() : makeCudaDevice();
  const auto writer = backend->makeKvWriter();
  fmt::print("{}; {} heads of {}, pages of {} slots\n", backend->deviceName(), kHeads, kHeadSize,
             kPageSlots);
  for (const std::int64_t count : {256, 16384, 131072}) {
    if (!onCpu || count <= 16384) measure(*backend, *writer, count);
  }
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    quantscope::run(argc > 1 && std::string_view(argv[1]) == "--cpu");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kv-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
