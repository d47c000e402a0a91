#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/errors.h"
#include "engine/io/memory_source.h"
#include "engine/readers/formats.h"
#include "engine/readers/xgboost/xgboost_document.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Numbers in the order of the file.
struct Numbers : std::vector<float> {
  std::int64_t first = 0;  ///< The place of the first, as xgboostWeightPlaces counts.
};

struct Tree {
  Numbers leftChildren;  ///< Only -1, the mark of a leaf, has to be exact.
  Numbers conditions;
  Numbers baseWeights;
  Numbers leafWeights;
  std::size_t leafSize = 1;
};

/// Receives the parser's events. Trees are the elements of "trees" in a "model", which lies one
/// level deeper for the DART booster than for the usual one.
class TreeCollector : public XgboostEvents {
 public:
  explicit TreeCollector(const InputFile& file) : file_(file) {}

  bool foundTrees = false;
  std::vector<float> leaves;
  std::vector<bool> isLeaf;  ///< See xgboostWeightPlaces.
  std::vector<float> thresholds;
  Numbers linearWeights;

  // A tool that has made proper JSON of the model may have put null for NaN.
  void null() override { real(NAN); }
  void boolean(bool value) override { real(value ? 1 : 0); }
  void integer(std::int64_t value) override { real(static_cast<float>(value)); }

  void real(float value) override {
    isLeaf.push_back(target_ == &linearWeights);
    if (target_ != nullptr) target_->push_back(value);
  }

  void text(const std::string& value) override {
    if (target_ != nullptr) fail("has text among its numbers");
    if (endsIn({"trees", "", "tree_param", "size_leaf_vector"})) {
      tree_.leafSize = parseNumber<std::size_t>(value).value_or(tree_.leafSize);
    }
  }

  void key(const std::string& name) override { path_.back() = name; }

  void open(bool isObject) override {
    if (target_ != nullptr) fail("has a list or an object among its numbers");
    if (!isObject) {
      foundTrees = foundTrees || endsIn({"model", "trees"});
      target_ = targetHere();
    }
    if (target_ != nullptr) {
      if (!target_->empty()) fail("has the same list twice");
      target_->first = std::ssize(isLeaf);
    }
    path_.emplace_back();
  }

  void close(bool isObject) override {
    path_.pop_back();
    target_ = nullptr;
    if (isObject && endsIn({"model", "trees", ""})) addTree(std::exchange(tree_, {}));
  }

 private:
  bool endsIn(std::initializer_list<std::string_view> keys) const {
    return path_.size() >= keys.size() &&
           std::equal(std::rbegin(keys), std::rend(keys), path_.rbegin());
  }

  Numbers* targetHere() {
    if (endsIn({"trees", "", "left_children"})) return &tree_.leftChildren;
    if (endsIn({"trees", "", "split_conditions"})) return &tree_.conditions;
    if (endsIn({"trees", "", "base_weights"})) return &tree_.baseWeights;
    if (endsIn({"trees", "", "leaf_weights"})) return &tree_.leafWeights;
    if (endsIn({"gradient_booster", "model", "weights"})) return &linearWeights;
    return nullptr;
  }

  void addTree(const Tree& tree) {
    const std::size_t nodes = tree.leftChildren.size();
    if (nodes == 0 || tree.conditions.size() != nodes) {
      fail("has a tree without one condition for each node");
    }
    // A tree for several targets has a vector in each leaf: among those of all nodes, or in newer
    // versions in a list of their own.
    const bool vectors = tree.leafSize > 1;
    const bool ownList = vectors && !tree.leafWeights.empty();
    const Numbers& values =
        vectors ? (ownList ? tree.leafWeights : tree.baseWeights) : tree.conditions;
    const std::size_t size = vectors ? tree.leafSize : 1;
    for (std::size_t node = 0, leaf = 0; node < nodes; ++node) {
      if (tree.leftChildren[node] != -1) {
        thresholds.push_back(tree.conditions[node]);
        continue;
      }
      const std::size_t index = ownList ? leaf++ : node;
      if (index >= values.size() / size) fail("has a leaf without its values");
      const auto own = std::span(values).subspan(index * size, size);
      leaves.insert(leaves.end(), own.begin(), own.end());
      std::fill_n(isLeaf.begin() + values.first + static_cast<std::int64_t>(index * size), size,
                  true);
    }
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw FileError(file_.path(), fmt::format("is damaged: it {}", problem));
  }

  const InputFile& file_;
  std::vector<std::string> path_;  ///< The key in each open object, and "" for each open array.
  Tree tree_;
  Numbers* target_ = nullptr;
};

StoredTensor tensorOf(std::string name, std::vector<float> values, Purpose purpose) {
  TensorInfo info{.name = std::move(name),
                  .type = DataType::F32,
                  .typeName = std::string(toString(DataType::F32)),
                  .shape = {std::ssize(values)},
                  .purpose = purpose};
  info.storedBytes = info.readableBytes();
  return {std::move(info), inMemory(std::move(values))};
}

}  // namespace

bool probeXgboost(std::string_view head) {
  const auto has = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  if (isUbjson(head)) return has("\x07learner{");
  const std::size_t first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && head[first] == '{' && has("\"learner\"") &&
         !has("\"weight_map\"");
}

Contents openXgboost(const std::shared_ptr<const InputFile>& file) {
  TreeCollector found(*file);
  parseXgboost(file, found);

  Contents contents{.format = "XGBoost", .files = {file->path()}};
  if (found.foundTrees) {
    contents.tensors = {
        tensorOf("leaf_values", std::move(found.leaves), Purpose::Weights),
        tensorOf("split_thresholds", std::move(found.thresholds), Purpose::Thresholds)};
  } else if (!found.linearWeights.empty()) {
    contents.tensors = {tensorOf("weights", std::move(found.linearWeights), Purpose::Unknown)};
  } else {
    throw FileError(file->path(),
                    "is an XGBoost configuration, not a model; write the model with save_model()");
  }
  return contents;
}

std::vector<bool> xgboostWeightPlaces(const std::shared_ptr<const InputFile>& file) {
  TreeCollector found(*file);
  parseXgboost(file, found);
  return std::move(found.isLeaf);
}

}  // namespace quantscope
