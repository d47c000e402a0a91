#include "tests/support/random_case.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <set>

#include "kernels/families/trellis/trellis.h"

namespace quantscope::test {
namespace {

enum class Spread { Normal, HeavyTails, Uniform, OneSided, Narrow, Ties, Constant, Zero, AnySize };

std::int64_t numberIn(const char* variable, std::int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : otherwise;
}

int failuresSoFar() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

}  // namespace

std::int64_t RandomCase::between(std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(engine_() % (most - least + 1));
}

std::int64_t RandomCase::size(std::int64_t most) {
  const double drawn = std::pow(static_cast<double>(most + 1), uniform());
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(drawn));
}

double RandomCase::uniform() { return (static_cast<double>(engine_() >> 12) + 0.5) * 0x1p-52; }

double RandomCase::normal() {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Scheme RandomCase::scheme() {
  const SchemeType& type = schemeTable()[between(0, std::ssize(schemeTable()) - 1)];
  return isTrellis(defaultScheme(type)) ? scheme() : schemeOf(type);
}

Scheme RandomCase::schemeOf(const SchemeType& type) {
  Scheme wanted = defaultScheme(type);
  if (oneIn(2)) wanted.grouping = oneOf(type.groupings);
  if (oneIn(2)) wanted.blockSize = static_cast<int>(oneIn(2) ? 8 << between(0, 9) : size(9000));
  if (oneIn(2)) wanted.scale = oneOf(type.scales);
  for (const Flag flag : type.flags) wanted.set(flag, oneIn(3));
  if (type.takesCodebook && oneIn(4)) {
    std::set<float> used;
    while (wanted.codebook.size() < 1U << type.bits) {
      const float level = static_cast<float>(between(-100, 100)) / 100;
      if (used.insert(level).second) wanted.codebook.push_back(level);
    }
  }
  return nearestScheme(wanted);
}

std::vector<std::int64_t> RandomCase::shapeFor(const Scheme& scheme, std::int64_t most) {
  const bool inTiles = scheme.has(Flag::Tiled) || scheme.grouping == Grouping::Tile;
  const std::int64_t block = scheme.blockSize > 0 ? scheme.blockSize : 32;
  const std::int64_t longest = inTiles ? std::max<std::int64_t>(most / kTileSize, 300) : most;
  const std::int64_t columns = oneIn(3) ? size(longest) : block * size(longest / block);
  if (inTiles && !oneIn(3)) return {kTileSize * between(1, 2), columns};

  const std::int64_t rows = between(1, std::max<std::int64_t>(most / columns, 1));
  if (oneIn(20)) return {rows * columns};
  if (!oneIn(5)) return {rows, columns};
  const std::int64_t first = size(rows);
  if (oneIn(2)) return {first, rows / first, columns};
  return {rows, size(columns / 6), between(1, 3), between(1, 3)};
}

void RandomCase::fillStretch(std::span<float> values, bool ordinary) {
  using enum Spread;
  const auto spread =
      static_cast<Spread>(between(0, static_cast<int>(ordinary ? Uniform : AnySize)));
  const std::int64_t octave = ordinary ? -6 : oneIn(2) ? between(-30, 20) : between(-150, 128);
  const double sign = oneIn(2) ? 1 : -1;
  const double level = normal();
  const int steps = 1 << between(1, 8);
  const auto draw = [&]() -> double {
    const double bell = normal();
    switch (spread) {
      case Normal:
        return bell;
      case HeavyTails:
        return bell / std::sqrt(uniform());
      case Uniform:
        return 2 * uniform() - 1;
      case OneSided:
        return sign * std::abs(bell);
      case Narrow:
        return level + bell / steps / steps;
      case Ties:
        return static_cast<double>(between(-steps, steps)) / steps;
      case Constant:
        return level;
      case Zero:
        return 0 * bell;
      case AnySize:
        return std::ldexp(bell, static_cast<int>(between(-steps, 0)));
    }
    return 0;
  };
  for (float& value : values) {
    const double drawn = std::ldexp(draw(), static_cast<int>(octave));
    value = static_cast<float>(std::clamp<double>(drawn, -FLT_MAX, FLT_MAX));
  }
}

std::vector<float> RandomCase::values(std::int64_t count) {
  std::vector<float> all(count);
  const bool ordinary = oneIn(3);
  const std::int64_t longest = oneIn(2) ? count : size(count);
  for (std::span<float> rest = all; !rest.empty();) {
    const std::int64_t length = longest == count ? count : between(1, longest);
    const std::size_t taken = std::min<std::size_t>(length, rest.size());
    fillStretch(rest.first(taken), ordinary);
    rest = rest.subspan(taken);
  }
  if (oneIn(5)) {
    const int gap = 1 + static_cast<int>(size(50));
    for (float& value : all) value = oneIn(gap) ? value * 0 : value;
  }
  return all;
}

void forRandomCases(int count, const std::function<void(RandomCase&)>& check) {
  const std::int64_t first = numberIn("QUANTSCOPE_TEST_SEED", 1);
  const std::int64_t last =
      numberIn("QUANTSCOPE_TEST_SEED", count * numberIn("QUANTSCOPE_TEST_LENGTH", 1));
  constexpr int kMostReported = 10;
  for (std::int64_t seed = first, reported = 0; seed <= last && reported < kMostReported; ++seed) {
    RandomCase random(seed);
    const int before = failuresSoFar();
    try {
      check(random);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "thrown: " << error.what();
    }
    if (failuresSoFar() == before) continue;
    ADD_FAILURE() << "The case above is QUANTSCOPE_TEST_SEED=" << seed << random.notes();
    ++reported;
  }
}

}  // namespace quantscope::test
