#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/model/turn.h"

namespace quantscope {

/// As much of a node as tells what it does with a weight.
struct OnnxNode {
  std::string operation;
  std::vector<std::string> inputs;
  std::string output;
  bool transposesA = false;
  bool transposesB = false;
  bool callerDecides = false;  ///< One of these attributes refers to one of a function's.
  std::vector<std::int64_t> permutation;
  std::string equation;
};

/// Follows a weight through the graph to the products that use it. A scope is the name of a
/// function, or empty for the graph and its subgraphs.
class OnnxFlow {
 public:
  void addNode(const std::string& scope, OnnxNode node);
  void addFunction(const std::string& name, std::vector<std::string> parameters);

  /// Nothing if the weight has its inputs last, or if its uses do not agree.
  std::optional<Turn> turnOf(const std::string& scope, const std::string& value,
                             const std::vector<std::int64_t>& shape);

 private:
  using Value = std::pair<std::string, std::string>;  ///< A scope and a name in it.

  struct Use {
    std::size_t node = 0;
    std::size_t position = 0;
  };

  std::vector<OnnxNode> nodes_;
  std::multimap<Value, Use> uses_;
  std::map<std::string, std::vector<std::string>> functions_;
  /// Many weights may feed one long chain, so all of them share this.
  std::int64_t stepsLeft_ = std::int64_t{1} << 22;
};

}  // namespace quantscope
