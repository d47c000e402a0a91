#include "engine/readers/pytorch/tensor_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <set>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/model/contents.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

enum class CalleeKind {
  Tensor,
  Wrapper,   ///< Stands for its first argument.
  Subclass,  ///< Its arguments are a function, a class, that function's arguments, and attributes.
  Sparse,    ///< Its second argument holds the indices and the values.
  Pairs,     ///< A dictionary. Python 2 gives its entries as an argument.
  Empty,     ///< A tensor without values.
};

struct Callee {
  std::string_view name;
  CalleeKind kind;
};

constexpr auto kCallees = std::to_array<Callee>({
    {"torch._utils._rebuild_tensor", CalleeKind::Tensor},
    {"torch._utils._rebuild_tensor_v2", CalleeKind::Tensor},
    {"torch._utils._rebuild_tensor_v3", CalleeKind::Tensor},
    {"torch._utils._rebuild_qtensor", CalleeKind::Tensor},
    {"torch._utils._rebuild_parameter", CalleeKind::Wrapper},
    {"torch._utils._rebuild_parameter_with_state", CalleeKind::Wrapper},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor", CalleeKind::Wrapper},
    {"torch._utils._rebuild_nested_tensor", CalleeKind::Wrapper},
    {"torch.nn.parameter.Parameter", CalleeKind::Wrapper},
    {"torch.jit._pickle.build_tensorlist", CalleeKind::Wrapper},
    {"torch.jit._pickle.restore_type_tag", CalleeKind::Wrapper},
    {"torch._tensor._rebuild_from_type", CalleeKind::Subclass},
    {"torch._tensor._rebuild_from_type_v2", CalleeKind::Subclass},
    {"torch._utils._rebuild_sparse_tensor", CalleeKind::Sparse},
    {"torch._utils._rebuild_meta_tensor_no_storage", CalleeKind::Empty},
    {"collections.OrderedDict", CalleeKind::Pairs},
});

std::optional<CalleeKind> calleeKindOf(std::string_view callee) {
  const auto* const found = std::ranges::find(kCallees, callee, &Callee::name);
  return found == kCallees.end() ? std::nullopt : std::optional(found->kind);
}

class TensorSearch {
 public:
  TensorSearch(const Pickle& pickle, const std::filesystem::path& file, bool everywhere)
      : pickle_(pickle),
        file_(file),
        everywhere_(everywhere),
        closed_(pickle.objects.size()),
        stepsLeft_(limits::kTensors + 8 * pickle.operations) {}

  std::vector<PickledTensor> run() && {
    visit(pickle_.root);
    return std::move(found_);
  }

 private:
  /// An object is closed while it is visited, which ends cycles, and for good if it has no tensor.
  void visit(Value value) {
    if (!value.isObject() || closed_[value.number]) return;
    if (++depth_ > limits::kNesting) {
      throw FileError(file_, fmt::format("is nested more than {} deep", limits::kNesting));
    }
    closed_[value.number] = true;
    const std::size_t before = found_.size();
    if (value.kind == Kind::Call) {
      visitCall(value);
    } else if (value.kind != Kind::Set) {
      visitMembers(value);
    }
    closed_[value.number] = found_.size() == before;
    --depth_;
  }

  void visitAs(std::string_view key, Value value) {
    const std::size_t length = name_.size();
    if (length > 0) name_ += '.';
    name_ += key;
    visit(value);
    name_.resize(length);
  }

  void visitMembers(Value container, const std::set<std::string_view>& without = {}) {
    const std::span<const Value> items = pickle_.items(container);
    spend(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (items[i].isObject()) visitAs(std::to_string(i), items[i]);
    }
    const std::vector<Pickle::Entry> entries = entriesOf(container);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (!entries[i].value.isObject()) continue;
      const std::string key = nameOf(entries[i].key, i);
      if (!without.contains(key)) visitAs(key, entries[i].value);
    }
  }

  void visitCall(Value call) {
    const Pickle::Object& object = pickle_.object(call);
    const std::string_view callee = pickle_.calleeOf(call);
    const std::optional<CalleeKind> kind = calleeKindOf(callee);
    if (!kind) {
      if (callee.starts_with("torch._utils._rebuild_")) {
        throw FileError(file_, fmt::format("tensor {} is made by {}, which cannot be followed; "
                                           "move it to the CPU and save it again",
                                           inQuotes(name_), inQuotes(callee)));
      }
      visitInstance(call);
      return;
    }
    switch (*kind) {
      case CalleeKind::Tensor:
        add(call);
        break;
      case CalleeKind::Wrapper:
        visit(pickle_.item(
            pickle_.items(object.arguments).empty() ? object.state : object.arguments, 0));
        break;
      case CalleeKind::Subclass:
        // A subclass without a storage of its own keeps its tensors in attributes.
        if (calleeKindOf(pickle_.text(pickle_.item(object.arguments, 0))) == CalleeKind::Tensor) {
          add(call);
        } else {
          visit(pickle_.item(object.arguments, 3));
        }
        break;
      case CalleeKind::Sparse:
        visit(pickle_.item(object.arguments, 1));
        break;
      case CalleeKind::Pairs:
        visitMembers(call);
        break;
      case CalleeKind::Empty:
        break;
    }
  }

  void visitInstance(Value call) {
    const Pickle::Object& object = pickle_.object(call);
    visitMembers(call);  // Those of a subclass of dict or list.
    // A module traced by torch.fx has its attributes as an argument.
    const Value attributes =
        object.state.isObject() ? object.state : pickle_.item(object.arguments, 0);
    if (attribute(attributes, "_modules").isObject()) {
      visitModule(attributes);
    } else if (pickle_.calleeOf(call).starts_with("__torch__.")) {
      // A TorchScript module. A recurrent layer has all its weights once more in a list.
      visitMembers(object.state, {"_flat_weights"});
    } else if (everywhere_) {
      visit(object.state.isObject() ? object.state : object.arguments);
    }
  }

  /// Gives the names of the module's state_dict().
  void visitModule(Value attributes) {
    Value set = attribute(attributes, "_non_persistent_buffers_set");
    if (set.kind == Kind::Call) set = pickle_.item(pickle_.object(set).arguments, 0);
    spend(pickle_.items(set).size());
    std::set<std::string_view> unsaved;
    for (const Value name : pickle_.items(set)) unsaved.insert(pickle_.text(name));
    visitMembers(attribute(attributes, "_parameters"));
    visitMembers(attribute(attributes, "_buffers"), unsaved);
    visitMembers(attribute(attributes, "_modules"));
  }

  Value attribute(Value attributes, std::string_view name) {
    const std::vector<Pickle::Entry>& entries = pickle_.object(attributes).entries;
    spend(entries.size() / 4);  // A module is asked several times.
    for (const Pickle::Entry& entry : entries) {
      if (pickle_.text(entry.key) == name) return entry.value;
    }
    return {};
  }

  std::vector<Pickle::Entry> entriesOf(Value container) {
    const Pickle::Object& object = pickle_.object(container);
    std::vector<Pickle::Entry> entries = object.entries;
    if (calleeKindOf(pickle_.calleeOf(container)) == CalleeKind::Pairs) {
      for (const Value pair : pickle_.items(pickle_.item(object.arguments, 0))) {
        entries.push_back({pickle_.item(pair, 0), pickle_.item(pair, 1)});
      }
    }
    spend(entries.size());
    return entries;
  }

  /// A key that has no plain spelling goes by its position.
  std::string nameOf(Value key, std::size_t position) const {
    switch (key.kind) {
      case Kind::Text:
        return std::string(pickle_.text(key));
      case Kind::Integer:
        return std::to_string(key.number);
      case Kind::Bool:
        return key.number != 0 ? "True" : "False";
      case Kind::Float:
        return fmt::format("{}", std::bit_cast<double>(key.number));
      case Kind::None:
        return "None";
      default:
        return fmt::format("#{}", position);
    }
  }

  void add(Value call) {
    nameBytes_ += std::ssize(name_);
    if (nameBytes_ > limits::kHeaderBytes) {
      throw FileError(file_, fmt::format("has more bytes of tensor names than the limit of {}",
                                         limits::kHeaderBytes));
    }
    checkTensorCount(found_.size() + 1, file_);
    const Value arguments = pickle_.object(call).arguments;
    const bool subclass = calleeKindOf(pickle_.calleeOf(call)) == CalleeKind::Subclass;
    found_.push_back({name_, subclass ? pickle_.item(arguments, 2) : arguments});
  }

  /// Lists that hold each other twice over can describe any number of names in a few bytes.
  void spend(std::size_t steps) {
    stepsLeft_ -= static_cast<std::int64_t>(steps);
    if (stepsLeft_ < 0) {
      throw FileError(file_,
                      "repeats its objects beyond the limit; save the model's state_dict() alone");
    }
  }

  const Pickle& pickle_;
  const std::filesystem::path& file_;
  bool everywhere_;
  std::vector<bool> closed_;
  std::int64_t stepsLeft_;
  std::int64_t nameBytes_ = 0;
  int depth_ = 0;
  std::string name_;
  std::vector<PickledTensor> found_;
};

}  // namespace

std::vector<PickledTensor> findTensors(const Pickle& pickle, const std::filesystem::path& file) {
  std::vector<PickledTensor> found = TensorSearch(pickle, file, false).run();
  return found.empty() ? TensorSearch(pickle, file, true).run() : std::move(found);
}

}  // namespace quantscope
