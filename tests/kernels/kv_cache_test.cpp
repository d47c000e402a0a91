// Compares both writers with a plain loop that shares no code with them.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/kv/paged_cache.h"
#include "tests/kernels/harness.h"

namespace quantscope {
namespace {

using test::Bytes;
using enum KvElement;
using enum KvLayout;

constexpr std::int64_t kGuard = 64;

/// The finite values of an FP8 type from zero up, by code.
std::vector<float> levelsOf(KvElement type) {
  const int steps = type == E4M3 ? 8 : 4;
  const int lowest = type == E4M3 ? -9 : -16;
  std::vector<float> levels(type == E4M3 ? 0x7F : 0x7C);
  for (int code = 0; code < std::ssize(levels); ++code) {
    const int significand = code < steps ? code : steps + code % steps;
    levels[code] =
        std::ldexp(static_cast<float>(significand), lowest + std::max(code / steps - 1, 0));
  }
  return levels;
}

std::uint8_t nearestCode(const std::vector<float>& levels, float value) {
  if (std::isnan(value)) return 0x7F;
  const float magnitude = std::abs(value);
  auto code = std::lower_bound(levels.begin(), levels.end() - 1, magnitude) - levels.begin();
  if (code > 0) {
    const float middle = (levels[code - 1] + levels[code]) / 2;
    if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
  }
  return static_cast<std::uint8_t>(code | (std::signbit(value) ? 0x80 : 0));
}

struct Case {
  KvGeometry geometry;
  KvElement input = F16;
  std::vector<std::int64_t> slots;
  float keyScale = 0.37F;
  float valueScale = 0.011F;
  std::int64_t gap = 0;    ///< Elements between one token's keys and the next; twice for values.
  std::int64_t shift = 0;  ///< Elements by which all buffers are off their alignment.
  bool onHost = false;
  Bytes keys;  ///< Random bits if empty.

  std::int64_t stride(int part) const { return geometry.columns() + gap * (part + 1); }
};

Bytes randomBytes(std::int64_t count, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 11);
  return bytes;
}

std::int64_t destination(const KvGeometry& cache, int part, std::int64_t slot, std::int64_t h,
                         std::int64_t d) {
  const auto [layout, type, pages, size, heads, depth] = cache;
  const std::int64_t page = slot / size;
  const std::int64_t position = slot % size;
  const std::int64_t x = 16 / bytesOf(type);
  if (layout == Flash) return ((page * size + position) * heads + h) * depth + d;
  if (part == 1) return ((page * heads + h) * depth + d) * size + position;
  return (((page * heads + h) * (depth / x) + d / x) * size + position) * x + d % x;
}

void writePlainly(const Case& job, int part, const std::uint8_t* from, std::uint8_t* to) {
  const KvGeometry& cache = job.geometry;
  const std::vector<float> levels = levelsOf(cache.type);
  const FloatType type =
      job.input == F32 ? FloatType::F32 : (job.input == F16 ? FloatType::F16 : FloatType::BF16);
  const int each = bytesOf(cache.type);
  std::vector<float> values(cache.columns());
  for (std::int64_t token = 0; token < std::ssize(job.slots); ++token) {
    if (job.slots[token] < 0) continue;
    const std::uint8_t* row = from + token * job.stride(part) * bytesOf(job.input);
    if (job.input != cache.type) widen({row, type, cache.columns()}, values.data());
    for (std::int64_t i = 0; i < cache.columns(); ++i) {
      std::uint8_t* out = to + each * destination(cache, part, job.slots[token], i / cache.headSize,
                                                  i % cache.headSize);
      if (job.input == cache.type) {
        std::copy_n(row + i * each, each, out);
      } else {
        *out = nearestCode(levels, values[i] / (part == 0 ? job.keyScale : job.valueScale));
      }
    }
  }
}

/// A run that fills whole pages, scattered slots, and padding.
std::vector<std::int64_t> mixedSlots(std::int64_t capacity) {
  std::vector<std::int64_t> slots(capacity);
  std::iota(slots.rbegin(), slots.rend(), 0);
  std::shuffle(slots.begin() + capacity / 2, slots.end(), std::minstd_rand(1));
  slots.resize(capacity * 2 / 3);
  slots.insert(slots.begin() + 1, -1);
  slots.push_back(-40);
  return slots;
}

class KvWrite : public test::OnBackend {
 protected:
  /// Returns the writer's refusal, after which the cache must be as it was.
  std::string expectExact(const Case& job) {
    if (!writer_) writer_ = backend().makeKvWriter();
    const std::int64_t inputStart = job.shift * bytesOf(job.input);
    const std::int64_t cacheStart = kGuard + job.shift * bytesOf(job.geometry.type);
    std::array<Bytes, 2> inputs;
    std::array<Bytes, 2> caches;
    std::array<std::byte*, 2> from{};
    std::array<std::byte*, 2> to{};
    for (const int part : {0, 1}) {
      const std::int64_t bytes = std::ssize(job.slots) * job.stride(part) * bytesOf(job.input);
      inputs[part] = job.keys.empty() ? randomBytes(inputStart + bytes, part + 1) : job.keys;
      caches[part] = randomBytes(cacheStart + job.geometry.bytes() + kGuard, part + 3);
      from[part] = place(inputs[part], job.onHost);
      to[part] = place(caches[part], job.onHost);
    }
    const auto* slots = reinterpret_cast<const std::int64_t*>(place(job.slots, job.onHost));

    std::string refusal;
    try {
      writer_->write(
          {from[0] + inputStart,
           from[1] + inputStart,
           job.input,
           job.stride(0),
           job.stride(1),
           {slots, job.slots.size()}},
          {job.geometry, to[0] + cacheStart, to[1] + cacheStart, job.keyScale, job.valueScale});
    } catch (const std::invalid_argument& error) {
      refusal = error.what();
    }
    for (const int part : {0, 1}) {
      Bytes& expected = caches[part];
      if (refusal.empty()) {
        writePlainly(job, part, inputs[part].data() + inputStart, expected.data() + cacheStart);
      }
      Bytes actual(expected.size());
      backend().copy(actual.data(), to[part], std::ssize(actual));
      const auto [wrong, right] = std::ranges::mismatch(actual, expected);
      EXPECT_TRUE(wrong == actual.end())
          << "part " << part << ", byte " << wrong - actual.begin() - cacheStart << " is "
          << +*wrong << " instead of " << +*right << "; types " << static_cast<int>(job.input)
          << " to " << static_cast<int>(job.geometry.type) << ", split "
          << (job.geometry.layout == Split) << ", " << job.geometry.pageSlots << " slots of "
          << job.geometry.columns();
    }
    buffers_.clear();
    return refusal;
  }

 private:
  template <typename Element>
  std::byte* place(const std::vector<Element>& content, bool onHost) {
    const auto bytes = static_cast<std::int64_t>(content.size() * sizeof(Element));
    buffers_.push_back(onHost ? backend().allocateStaging(bytes) : backend().tryAllocate(bytes));
    if (bytes > 0) backend().copy(buffers_.back().get(), content.data(), bytes);
    return buffers_.back().get();
  }

  std::unique_ptr<KvWriter> writer_;
  std::vector<Buffer> buffers_;
};

TEST_P(KvWrite, EqualsAPlainLoopForEveryTypeLayoutAndAlignment) {
  const std::vector<std::pair<KvElement, KvElement>> types{
      {F32, F32},  {F16, F16},  {BF16, BF16}, {E4M3, E4M3}, {E5M2, E5M2}, {F32, E4M3},
      {F32, E5M2}, {F16, E4M3}, {F16, E5M2},  {BF16, E4M3}, {BF16, E5M2}};
  for (const auto& [input, type] : types) {
    for (const KvLayout layout : {Flash, Split}) {
      for (Case job :
           std::vector<Case>{{.geometry = {layout, type, 5, 16, 7, 80}},
                             {.geometry = {layout, type, 3, 48, 1, 16}, .gap = 32},
                             {.geometry = {layout, type, 1, 16, 33, 272}},
                             {.geometry = {layout, type, 9, 5, 3, 96}},
                             {.geometry = {layout, type, 3, 16, 2, 32}, .gap = 1},
                             {.geometry = {layout, type, 3, 16, 2, 32}, .shift = 1},
                             {.geometry = {layout, type, 3, 32, 3, 64}, .gap = 16, .onHost = true},
                             {.geometry = {Flash, type, 20, 1, 3, 7}}}) {
        job.input = input;
        job.slots = mixedSlots(job.geometry.slotCount());
        ASSERT_EQ(expectExact(job), "");
      }
    }
  }
}

TEST_P(KvWrite, WritesOneTokenToEachOfManyPages) {
  for (const KvLayout layout : {Flash, Split}) {
    Case job{.geometry = {layout, F16, 700, 16, 1, 16}};
    for (std::int64_t page = 0; page < 700; ++page) job.slots.push_back(page * 16 + page % 16);
    EXPECT_EQ(expectExact(job), "");
    job.slots = {-1, -1};
    EXPECT_EQ(expectExact(job), "");
    job.slots.clear();
    EXPECT_EQ(expectExact(job), "");
  }
}

TEST_P(KvWrite, RoundsEverySixteenBitValue) {
  Case job{.slots = std::vector<std::int64_t>(64)};
  std::iota(job.slots.begin(), job.slots.end(), 0);
  for (int bits = 0; bits < 1 << 16; ++bits) {
    job.keys.insert(job.keys.end(),
                    {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8)});
  }
  for (const KvElement input : {F16, BF16}) {
    for (const KvElement type : {E4M3, E5M2}) {
      // A third puts many quotients right beside a tie.
      for (const auto& [keyScale, valueScale] :
           {std::pair(1.0F, 1 / 3.0F), {3.0F, 0.1F}, {kSmallestKvScale, kLargestKvScale}}) {
        job.geometry = {Flash, type, 4, 16, 8, 128};
        job.input = input;
        job.keyScale = keyScale;
        job.valueScale = valueScale;
        EXPECT_EQ(expectExact(job), "");
      }
    }
  }
}

TEST_P(KvWrite, RefusesBadSlotsAndWritesNothing) {
  for (const KvLayout layout : {Flash, Split}) {
    for (const std::int64_t shift : {0, 1}) {
      Case job{.geometry = {layout, E4M3, 2, 16, 2, 32}, .slots = {0, 31, 32, 5}, .shift = shift};
      EXPECT_EQ(expectExact(job), "token 2 has slot 32, beyond the 32 slots of the KV cache");
      job.slots = {std::int64_t{1} << 32};
      EXPECT_TRUE(expectExact(job).starts_with("token 0 has slot 4294967296"));
      job.slots = {3, 7, -1, -1, 7};
      EXPECT_EQ(expectExact(job), "tokens 1 and 4 both have slot 7 of the KV cache");
      job.slots = {3, 7, 0, 31};
      EXPECT_EQ(expectExact(job), "");
    }
  }
}

TEST_P(KvWrite, RefusesWhatDoesNotFit) {
  const KvGeometry good{Flash, E4M3, 1, 16, 1, 24};
  for (auto [job, cause] : std::vector<std::pair<Case, std::string>>{
           {{.geometry = {Split, E4M3, 1, 16, 1, 24}}, "runs of 16"},
           {{.geometry = {Flash, BF16, 1, 16, 1, 24}}, "of its own type"},
           {{.geometry = {Flash, F16, 1, 0, 1, 24}}, "one slot to a page"},
           {{.geometry = good, .input = E5M2}, "of its own type"},
           {{.geometry = good, .keyScale = 0}, "scale"},
           {{.geometry = good, .valueScale = NAN}, "scale"},
           {{.geometry = good, .gap = -1}, "stride"}}) {
    job.slots = {0};
    EXPECT_NE(expectExact(job).find(cause), std::string::npos) << cause;
  }
}

INSTANTIATE_TEST_SUITE_P(, KvWrite, testing::Values("cpu", "cuda"),
                         [](const auto& backend) { return backend.param; });

TEST(KvGeometry, FindsEachElementAndBack) {
  for (const KvLayout layout : {Flash, Split}) {
    const KvGeometry cache{layout, F16, 2, 3, 2, 16};
    for (const KvPart part : {KvPart::Keys, KvPart::Values}) {
      for (std::int64_t index = 0; index < cache.bytes() / 2; ++index) {
        const auto [slot, column] = cache.cellAt(part, index);
        ASSERT_EQ(cache.indexOf(part, slot, column), index);
        ASSERT_EQ(destination(cache, static_cast<int>(part), slot, column / 16, column % 16),
                  index);
      }
    }
  }
}

}  // namespace
}  // namespace quantscope
