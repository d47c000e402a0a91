#include "engine/recipe/pattern_trie.h"

#include <algorithm>

namespace quantscope {
namespace {

constexpr int kAnyByte = -1;
constexpr int kAnyRun = -2;

/// Takes the next symbol off a pattern.
int takeSymbol(std::string_view& pattern) {
  const auto take = [&](std::size_t length, int symbol) {
    pattern.remove_prefix(std::min(length, pattern.size()));
    return symbol;
  };
  const auto byteAt = [&](std::size_t at) { return static_cast<unsigned char>(pattern[at]); };
  if (pattern[0] == '*') return take(pattern.find_first_not_of('*'), kAnyRun);
  if (pattern[0] == '?') return take(1, kAnyByte);
  if (pattern[0] == '\\' && pattern.size() > 1) return take(2, byteAt(1));
  if (pattern[0] != '[') return take(1, byteAt(0));
  // Only fnmatch knows where an unusual bracket ends, so from there on anything passes.
  const std::size_t first = pattern.starts_with("[!") || pattern.starts_with("[^") ? 2 : 1;
  const std::size_t end = pattern.find_first_of("[]\\", first);
  const bool usual = end != std::string_view::npos && end > first && pattern[end] == ']';
  return usual ? take(end + 1, kAnyByte) : take(pattern.size(), kAnyRun);
}

}  // namespace

std::size_t PatternTrie::childOf(std::size_t node, int symbol) const {
  std::size_t child = nodes_[node].firstChild;
  while (child != 0 && nodes_[child].symbol != symbol) child = nodes_[child].sibling;
  return child;
}

void PatternTrie::add(std::string_view pattern, std::size_t number) {
  std::size_t node = 0;
  while (!pattern.empty()) {
    const int symbol = takeSymbol(pattern);
    if (symbol == kAnyRun && nodes_[node].symbol == kAnyRun) continue;
    if (childOf(node, symbol) == 0) {
      nodes_.push_back({.symbol = symbol, .sibling = nodes_[node].firstChild});
      nodes_[node].firstChild = nodes_.size() - 1;
    }
    node = childOf(node, symbol);
  }
  nodes_[node].numbers.push_back(number);
}

std::vector<std::size_t> PatternTrie::candidatesFor(std::string_view name) const {
  if (nodes_.size() == 1 && !name.empty()) return {};
  // A star stays reached for the rest of the name, and any other node for one byte.
  std::vector<std::size_t> stars;
  std::vector<std::size_t> others;
  const auto reach = [&](std::size_t node) {
    others.push_back(node);
    const std::size_t star = childOf(node, kAnyRun);
    if (star != 0 && std::ranges::count(stars, star) == 0) stars.push_back(star);
  };
  reach(0);
  std::vector<std::size_t> reached;
  const auto gather = [&] {
    reached.swap(others);
    reached.insert(reached.end(), stars.begin(), stars.end());
    others.clear();
  };
  for (const unsigned char byte : name) {
    gather();
    for (const std::size_t node : reached) {
      for (std::size_t child = nodes_[node].firstChild; child != 0; child = nodes_[child].sibling) {
        if (nodes_[child].symbol == byte || nodes_[child].symbol == kAnyByte) reach(child);
      }
    }
  }
  gather();
  std::vector<std::size_t> numbers;
  for (const std::size_t node : reached) {
    numbers.insert(numbers.end(), nodes_[node].numbers.begin(), nodes_[node].numbers.end());
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace quantscope
