#include "engine/readers/xgboost/xgboost_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/limits.h"

namespace quantscope {
namespace {

/// With `float` as its type of number, the parser rounds a decimal once, as XGBoost does.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// XGBoost writes numbers that JSON lacks. Its arrays of numbers never hold null, true or false, so
/// these stand in for them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kStandIns{
    {{"NaN", "null"}, {"Infinity", "true"}, {"-Infinity", "false"}}};

bool isUbjson(std::string_view head) {
  return head.size() > 1 && head[0] == '{' && std::string_view("LlIiU").find(head[1]) < 5;
}

class FileBuffer : public std::streambuf {
 public:
  FileBuffer(const std::shared_ptr<const InputFile>& file, bool isText)
      : reader_({file, 0, file->size()}, file->path()), isText_(isText) {}

  /// Whether the parser asked for more than there is.
  bool exhausted() const { return exhausted_; }

 protected:
  int_type underflow() override {
    const std::int64_t count = std::min(kPieceBytes, reader_.remaining());
    exhausted_ = count == 0;
    if (exhausted_) return traits_type::eof();
    if (isText_) {
      translate(count);
    } else {
      piece_ = reader_.take(count);
    }
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_.front());
  }

 private:
  static constexpr std::int64_t kPieceBytes = 65'536;

  void translate(std::int64_t count) {
    const std::string_view text = reader_.peek(count + 16);  // A word may reach beyond the piece.
    piece_.clear();
    std::size_t at = 0;
    while (std::cmp_less(at, count)) {
      const char c = text[at];
      if (!inString_ && (c == 'N' || c == 'I' || c == '-')) {
        const auto* const word = std::ranges::find_if(
            kStandIns, [&](const auto& pair) { return text.substr(at).starts_with(pair.first); });
        if (word != kStandIns.end()) {
          piece_ += word->second;
          at += word->first.size();
          continue;
        }
      }
      if (c == '"' && !escaped_) inString_ = !inString_;
      escaped_ = c == '\\' && !escaped_;
      piece_ += text[at++];
    }
    reader_.skip(static_cast<std::int64_t>(at));
  }

  ByteReader reader_;
  bool isText_;
  std::string piece_;
  bool inString_ = false;
  bool escaped_ = false;
  bool exhausted_ = false;
};

struct Tree {
  std::vector<float> leftChildren;  ///< Only -1, the mark of a leaf, has to be exact.
  std::vector<float> conditions;
  std::vector<float> baseWeights;
  std::vector<float> leafWeights;
  std::size_t leafSize = 1;
};

/// Receives the parser's events. Trees are the elements of "trees" in a "model", which lies one
/// level deeper for the DART booster than for the usual one.
class Collector : public nlohmann::json_sax<Json> {
 public:
  explicit Collector(const InputFile& file) : file_(file), valuesLeft_(file.size()) {}

  bool foundTrees = false;
  std::vector<float> leaves;
  std::vector<float> thresholds;
  std::vector<float> linearWeights;
  std::size_t errorPosition = 0;

  bool null() override { return number(std::numeric_limits<float>::quiet_NaN()); }
  bool boolean(bool value) override { return number(value ? kInfinity : -kInfinity); }
  bool number_integer(std::int64_t value) override { return number(static_cast<float>(value)); }
  bool number_unsigned(std::uint64_t value) override { return number(static_cast<float>(value)); }
  bool number_float(float value, const std::string& /*text*/) override { return number(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool string(std::string& value) override {
    if (target_ != nullptr) fail("has text among its numbers");
    if (endsIn({"trees", "", "tree_param", "size_leaf_vector"})) {
      std::from_chars(value.data(), value.data() + value.size(), tree_.leafSize);
    }
    return true;
  }

  bool key(std::string& value) override {
    path_.back() = value;
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return enter(); }

  bool end_object() override {
    path_.pop_back();
    if (endsIn({"model", "trees", ""})) addTree(std::exchange(tree_, {}));
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    foundTrees = foundTrees || endsIn({"model", "trees"});
    std::vector<float>* const target = targetHere();
    enter();
    target_ = target;
    return true;
  }

  bool end_array() override {
    path_.pop_back();
    target_ = nullptr;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    errorPosition = position;
    return false;
  }

 private:
  bool endsIn(std::initializer_list<std::string_view> keys) const {
    return path_.size() >= keys.size() &&
           std::equal(std::rbegin(keys), std::rend(keys), path_.rbegin());
  }

  std::vector<float>* targetHere() {
    if (endsIn({"trees", "", "left_children"})) return &tree_.leftChildren;
    if (endsIn({"trees", "", "split_conditions"})) return &tree_.conditions;
    if (endsIn({"trees", "", "base_weights"})) return &tree_.baseWeights;
    if (endsIn({"trees", "", "leaf_weights"})) return &tree_.leafWeights;
    if (endsIn({"gradient_booster", "model", "weights"})) return &linearWeights;
    return nullptr;
  }

  bool enter() {
    if (target_ != nullptr) fail("has a list or an object among its numbers");
    if (std::ssize(path_) == limits::kNesting) {
      throw FileError(file_.path(), fmt::format("is nested more than {} deep", limits::kNesting));
    }
    path_.emplace_back();
    return true;
  }

  bool number(float value) {
    // UBJSON can claim any number of nulls in a few bytes.
    if (--valuesLeft_ < 0) fail("claims more values than it has bytes");
    if (target_ != nullptr) target_->push_back(value);
    return true;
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
    const std::vector<float>& values =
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
    }
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw FileError(file_.path(), fmt::format("is damaged: it {}", problem));
  }

  const InputFile& file_;
  std::int64_t valuesLeft_;
  std::vector<std::string> path_;  ///< The key in each open object, and "" for each open array.
  Tree tree_;
  std::vector<float>* target_ = nullptr;
};

class FloatSource : public ByteSource {
 public:
  explicit FloatSource(std::vector<float> values) : values_(std::move(values)) {}

  void read(std::int64_t offset, std::span<std::byte> out) const override {
    std::memcpy(out.data(), std::as_bytes(std::span(values_)).data() + offset, out.size());
  }

 private:
  std::vector<float> values_;
};

StoredTensor tensorOf(std::string name, std::vector<float> values, Purpose purpose) {
  TensorInfo info{.name = std::move(name),
                  .type = DataType::F32,
                  .typeName = std::string(toString(DataType::F32)),
                  .shape = {std::ssize(values)},
                  .purpose = purpose};
  info.storedBytes = info.readableBytes();
  Extent extent{std::make_shared<FloatSource>(std::move(values)), 0, info.storedBytes};
  return {std::move(info), std::move(extent)};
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
  const bool binary = isUbjson(file->peek(0, 2));
  FileBuffer buffer(file, !binary);
  std::istream stream(&buffer);
  Collector found(*file);
  if (!Json::sax_parse(stream, &found,
                       binary ? Json::input_format_t::ubjson : Json::input_format_t::json)) {
    const std::string problem = buffer.exhausted()
                                    ? "is truncated: the XGBoost model breaks off"
                                    : fmt::format("is damaged: it is not valid {} near byte {}",
                                                  binary ? "UBJSON" : "JSON", found.errorPosition);
    throw FileError(file->path(), problem + "; download or copy it again");
  }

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

}  // namespace quantscope
