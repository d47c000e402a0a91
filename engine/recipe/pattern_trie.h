#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace quantscope {

/// Globs that share their beginnings, so that one pass over a name tries them all.
class PatternTrie {
 public:
  void add(std::string_view pattern, std::size_t number);

  /// The numbers of all patterns that match, ascending. A bracket lets any character by, so those
  /// that have one may be among them in vain.
  std::vector<std::size_t> candidatesFor(std::string_view name) const;

 private:
  /// The root is node zero, which no edge leads to. So zero stands for none.
  struct Node {
    int symbol = 0;  ///< On the edge that leads here: a byte, or one of the wildcards.
    std::size_t firstChild = 0;
    std::size_t sibling = 0;
    std::vector<std::size_t> numbers;  ///< Of the patterns that end here.
  };

  std::size_t childOf(std::size_t node, int symbol) const;

  std::vector<Node> nodes_{1};
};

}  // namespace quantscope
