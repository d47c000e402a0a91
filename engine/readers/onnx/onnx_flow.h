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

  std::string name;
  std::string domain;  ///< Empty for the standard one.
  std::map<std::string, std::int64_t> integers;
  bool hasFactors = false;  ///< An alpha or a beta other than 1.
  Range message;

  /// Empty for one that is left out.
  std::string input(std::size_t position) const {
    return position < inputs.size() ? inputs[position] : "";
  }

  std::int64_t integer(const std::string& attribute, std::int64_t otherwise) const {
    const auto found = integers.find(attribute);
    return found == integers.end() ? otherwise : found->second;
  }
};

/// Labels a weight with the node that uses it, if an exporter left it only a number for a name.
void labelByNode(const OnnxNode& node, TensorInfo& weight);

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
