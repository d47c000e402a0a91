#include "engine/readers/pytorch/pickle.h"

#include <fmt/core.h>

#include <bit>
#include <map>
#include <utility>

#include "engine/errors.h"
#include "engine/io/limits.h"
#include "engine/readers/pytorch/pickle_op.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Kind = Pickle::Kind;
using Op = PickleOp;
using Value = Pickle::Value;

constexpr int kNewestProtocol = 5;

/// Longer texts are passed over unread. Protocol 2 writes whole NumPy arrays as text.
constexpr std::int64_t kLongestText = 4096;

class Unpickler {
 public:
  explicit Unpickler(ByteReader& reader) : in_(reader) {}

  Pickle run() && {
    for (auto op = in_.number<Op>(); op != Op::Stop; op = in_.number<Op>()) {
      checkLimit(++pickle_.operations, limits::kPickleOperations, "operations");
      if (!pushConstant(op) && !changeContainer(op) && !recordCall(op) && !manageStack(op)) {
        fail(fmt::format("has the unknown operation 0x{:02x}", static_cast<int>(op)));
      }
    }
    pickle_.root = pop();
    return std::move(pickle_);
  }

 private:
  // Each of these four returns false for an operation that is another's.

  bool pushConstant(Op op) {
    switch (op) {
      case Op::None:
        return push({});
      case Op::NewTrue:
      case Op::NewFalse:
        return push({Kind::Bool, op == Op::NewTrue ? 1 : 0});
      case Op::BinInt:
        return push({Kind::Integer, in_.number<std::int32_t>()});
      case Op::BinInt1:
        return push({Kind::Integer, in_.number<std::uint8_t>()});
      case Op::BinInt2:
        return push({Kind::Integer, in_.number<std::uint16_t>()});
      case Op::Long1:
        return push(readLong(in_.number<std::uint8_t>()));
      case Op::Long4:
        return push(readLong(in_.number<std::int32_t>()));
      case Op::Int:
      case Op::Long:
        return push(readDecimal());
      case Op::BinFloat:
        return push({Kind::Float,
                     std::bit_cast<std::int64_t>(__builtin_bswap64(in_.number<std::uint64_t>()))});
      case Op::Float:
        readLine();
        return push({Kind::Opaque});
      case Op::ShortBinString:
      case Op::ShortBinUnicode:
        return push(readText(in_.number<std::uint8_t>()));
      case Op::BinString:
      case Op::BinUnicode:
        return push(readText(in_.number<std::uint32_t>()));
      case Op::BinUnicode8:
        return push(readText(in_.number<std::int64_t>()));
      case Op::String:
      case Op::Unicode:
        return push(makeText(Kind::Text, readLine()));
      case Op::ShortBinBytes:
      case Op::Ext1:
        return push(passOver(op == Op::Ext1 ? 1 : in_.number<std::uint8_t>()));
      case Op::Ext2:
      case Op::Ext4:
        return push(passOver(op == Op::Ext2 ? 2 : 4));
      case Op::BinBytes:
        return push(passOver(in_.number<std::uint32_t>()));
      case Op::BinBytes8:
      case Op::ByteArray8:
        return push(passOver(in_.number<std::int64_t>()));
      default:
        return false;
    }
  }

  bool changeContainer(Op op) {
    switch (op) {
      case Op::EmptyTuple:
      case Op::EmptyList:
        return push(make(Kind::Sequence, {}));
      case Op::EmptySet:
        return push(make(Kind::Set, {}));
      case Op::EmptyDict:
        return push(make(Kind::Dictionary, {}));
      case Op::Tuple1:
      case Op::Tuple2:
      case Op::Tuple3:
        return push(sequenceOf(popLast(static_cast<int>(op) - static_cast<int>(Op::Tuple1) + 1)));
      case Op::Tuple:
      case Op::List:
        return push(sequenceOf(popMarked()));
      case Op::FrozenSet:
        return push(make(Kind::Set, {.items = popMarked()}));
      case Op::Dict: {
        const std::vector<Value> pairs = popMarked();
        push(make(Kind::Dictionary, {}));
        return setItems(pairs);
      }
      case Op::Append:
        return append(popLast(1));
      case Op::Appends:
      case Op::AddItems:
        return append(popMarked());
      case Op::SetItem:
        return setItems(popLast(2));
      case Op::SetItems:
        return setItems(popMarked());
      default:
        return false;
    }
  }

  bool recordCall(Op op) {
    switch (op) {
      case Op::Global:
        return push(readGlobal());
      case Op::StackGlobal: {
        const std::vector<Value> parts = popLast(2);
        return push(makeGlobal(pickle_.text(parts[0]), pickle_.text(parts[1])));
      }
      case Op::Reduce:
      case Op::NewObj:
      case Op::NewObjEx: {
        const std::vector<Value> parts = popLast(op == Op::NewObjEx ? 3 : 2);
        return push(make(Kind::Call, {parts[0], parts[1]}));
      }
      case Op::Inst:
        return push(make(Kind::Call, {readGlobal(), sequenceOf(popMarked())}));
      case Op::Obj:
        return push(make(Kind::Call, {.arguments = sequenceOf(popMarked())}));
      case Op::Build: {
        const Value state = pop();
        topObject().state = state;
        return true;
      }
      case Op::PersId:
      case Op::BinPersId:
        pickle_.persistentIds.push_back(op == Op::PersId ? makeText(Kind::Text, readLine())
                                                         : pop());
        return push(make(Kind::Persistent, {.arguments = pickle_.persistentIds.back()}));
      default:
        return false;
    }
  }

  bool manageStack(Op op) {
    switch (op) {
      case Op::Proto:
        if (in_.number<std::uint8_t>() > kNewestProtocol) fail("has an unknown protocol");
        return true;
      case Op::Frame:
        in_.skip(sizeof(std::uint64_t));
        return true;
      case Op::Mark:
        marks_.push_back(stack_.size());
        return true;
      case Op::Pop:
      case Op::PopMark:
        op == Op::PopMark || available() == 0 ? popMarked() : popLast(1);
        return true;
      case Op::Dup:
        return push(top());
      case Op::Put:
        return remember(readDecimal().number);
      case Op::BinPut:
        return remember(in_.number<std::uint8_t>());
      case Op::LongBinPut:
        return remember(in_.number<std::uint32_t>());
      case Op::Memoize:
        return remember(std::ssize(memo_));
      case Op::Get:
        return recall(readDecimal().number);
      case Op::BinGet:
        return recall(in_.number<std::uint8_t>());
      case Op::LongBinGet:
        return recall(in_.number<std::uint32_t>());
      default:
        return false;
    }
  }

  bool push(Value value) {
    stack_.push_back(value);
    return true;
  }

  std::size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  Value top() const {
    if (available() == 0) fail("uses a value that is not there");
    return stack_.back();
  }

  Pickle::Object& topObject() {
    if (!top().isObject()) fail("changes a constant");
    return pickle_.objects[top().number];
  }

  Value pop() {
    const Value value = top();
    stack_.pop_back();
    return value;
  }

  std::vector<Value> popLast(std::size_t count) {
    if (count > available()) fail("uses a value that is not there");
    std::vector<Value> values(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  std::vector<Value> popMarked() {
    if (marks_.empty()) fail("ends a group that it never began");
    std::vector<Value> values = popLast(available());
    marks_.pop_back();
    return values;
  }

  bool append(const std::vector<Value>& values) {
    std::vector<Value>& items = topObject().items;
    items.insert(items.end(), values.begin(), values.end());
    return true;
  }

  bool setItems(const std::vector<Value>& pairs) {
    if (pairs.size() % 2 != 0) fail("has a key without a value");
    std::vector<Pickle::Entry>& entries = topObject().entries;
    for (std::size_t i = 0; i < pairs.size(); i += 2) entries.push_back({pairs[i], pairs[i + 1]});
    return true;
  }

  bool remember(std::int64_t key) {
    memo_.insert_or_assign(memo_.end(), key, top());
    checkLimit(std::ssize(memo_), limits::kPickleObjects, "objects");
    return true;
  }

  bool recall(std::int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) fail("refers to an object that it never made");
    return push(found->second);
  }

  Value make(Kind kind, Pickle::Object object) {
    pickle_.objects.push_back(std::move(object));
    checkLimit(std::ssize(pickle_.objects), limits::kPickleObjects, "objects");
    return {kind, std::ssize(pickle_.objects) - 1};
  }

  Value sequenceOf(std::vector<Value> items) {
    return make(Kind::Sequence, {.items = std::move(items)});
  }

  Value makeText(Kind kind, std::string text) {
    checkLimit(textBytes_ += std::ssize(text), limits::kHeaderBytes, "bytes of text");
    pickle_.texts.push_back(std::move(text));
    checkLimit(std::ssize(pickle_.texts), limits::kPickleObjects, "objects");
    return {kind, std::ssize(pickle_.texts) - 1};
  }

  Value makeGlobal(std::string_view module, std::string_view name) {
    return makeText(Kind::Global, fmt::format("{}.{}", module, name));
  }

  Value passOver(std::int64_t bytes) {
    in_.skip(bytes);
    return {Kind::Opaque};
  }

  Value readText(std::int64_t bytes) {
    if (bytes > kLongestText) return passOver(bytes);
    return makeText(Kind::Text, std::string(in_.take(bytes)));
  }

  std::string readLine() {
    std::string line;
    for (char c = in_.number<char>(); c != '\n'; c = in_.number<char>()) {
      line += c;
      checkLimit(std::ssize(line), kLongestText, "bytes in a line");
    }
    return line;
  }

  Value readGlobal() {
    const std::string module = readLine();
    return makeGlobal(module, readLine());
  }

  Value readDecimal() {
    const std::string line = readLine();
    std::string_view digits = line;  // A long integer ends in L.
    const std::optional<std::int64_t> number = takeNumber<std::int64_t>(digits);
    return number ? Value{.kind = Kind::Integer, .number = *number} : Value{Kind::Opaque};
  }

  /// Little-endian two's complement of any length.
  Value readLong(std::int64_t bytes) {
    if (bytes > 8) return passOver(bytes);
    const std::string_view digits = in_.take(bytes);
    std::int64_t number = !digits.empty() && (digits.back() & 0x80) != 0 ? -1 : 0;
    digits.copy(reinterpret_cast<char*>(&number), digits.size());
    return {Kind::Integer, number};
  }

  void checkLimit(std::int64_t count, std::int64_t limit, std::string_view what) const {
    if (count <= limit) return;
    throw FileError(in_.file(), fmt::format("its pickle has more {} than the limit of {}; save "
                                            "the model's state_dict() alone",
                                            what, limit));
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw FileError(in_.file(), fmt::format("is damaged: its pickle {} near byte {}; download or "
                                            "copy it again",
                                            problem, in_.position()));
  }

  ByteReader& in_;
  Pickle pickle_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::int64_t, Value> memo_;
  std::int64_t textBytes_ = 0;
};

}  // namespace

const Pickle::Object& Pickle::object(Value value) const {
  static const Object kNothing;
  return value.isObject() ? objects[value.number] : kNothing;
}

std::string_view Pickle::text(Value value) const {
  if (value.kind != Kind::Text && value.kind != Kind::Global) return {};
  return texts[value.number];
}

Value Pickle::item(Value sequence, std::size_t index) const {
  const std::span<const Value> all = items(sequence);
  return index < all.size() ? all[index] : Value{};
}

Pickle readPickle(ByteReader& reader) { return Unpickler(reader).run(); }

}  // namespace quantscope
