#pragma once

// Seeded cases for property tests. See docs/testing.md.

#include <cstdint>
#include <functional>
#include <iterator>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "kernels/schemes/scheme.h"

namespace quantscope::test {

/// The source of one case's choices. A seed gives the same case with every standard library.
class RandomCase {
 public:
  explicit RandomCase(std::uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t least, std::int64_t most);

  /// From 1 to `most`, with each octave as likely as the next.
  std::int64_t size(std::int64_t most);

  bool oneIn(int cases) { return between(1, cases) == 1; }

  template <typename Choices>
  auto oneOf(const Choices& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  /// Any row of the scheme table but a trellis, which is too slow, with any options that it
  /// accepts.
  Scheme scheme();
  Scheme schemeOf(const SchemeType& type);

  /// Of about `most` weights or fewer. Mostly the scheme's blocks and tiles divide it.
  std::vector<std::int64_t> shapeFor(const Scheme& scheme, std::int64_t most);

  /// Finite. Often like weights, and otherwise in stretches of any form and magnitude.
  std::vector<float> values(std::int64_t count);

  /// Adds to what a failure prints.
  void note(const std::string& fact) { notes_.append("\n  ").append(fact); }
  const std::string& notes() const { return notes_; }

 private:
  double uniform();
  double normal();
  void fillStretch(std::span<float> values, bool ordinary);

  std::mt19937_64 engine_;
  std::string notes_;
};

/// Checks `count` cases, or QUANTSCOPE_TEST_LENGTH times as many, or only QUANTSCOPE_TEST_SEED.
void forRandomCases(int count, const std::function<void(RandomCase&)>& check);

}  // namespace quantscope::test
