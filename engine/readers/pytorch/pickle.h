#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/io/byte_reader.h"

namespace quantscope {

/// What a Python pickle describes, as inert data. Nothing is imported or called: a call is only
/// recorded, with what the pickle then does to its result. Objects may be shared and form cycles.
struct Pickle {
  enum class Kind : std::uint8_t {
    None,
    Opaque,  ///< Bytes, a huge number or a long text: nothing that names or describes a tensor.
    Bool,
    Integer,
    Float,
    Text,
    Global,  ///< A class or function, as "module.name".
    // The rest have an Object.
    Sequence,  ///< A tuple or a list.
    Set,
    Dictionary,
    Call,
    Persistent,  ///< Something outside the pickle, identified by `arguments`.
  };

  struct Value {
    Kind kind = Kind::None;
    std::int64_t number = 0;  ///< The integer, the bits of the float, or an index.

    bool isObject() const { return kind >= Kind::Sequence; }
  };

  struct Entry {
    Value key;
    Value value;
  };

  struct Object {
    Value callee;
    Value arguments;
    Value state;  ///< Usually the dictionary of attributes.
    std::vector<Value> items;
    std::vector<Entry> entries;
  };

  /// These give something empty for a value of another kind.
  const Object& object(Value value) const;
  std::string_view text(Value value) const;
  std::span<const Value> items(Value value) const { return object(value).items; }
  Value item(Value sequence, std::size_t index) const;
  std::string_view calleeOf(Value call) const { return text(object(call).callee); }

  Value root;
  std::deque<Object> objects;
  std::deque<std::string> texts;
  std::vector<Value> persistentIds;
  std::int64_t operations = 0;
};

/// Reads one pickle of protocol 0 to 5, and leaves `reader` after it. Throws FileError.
Pickle readPickle(ByteReader& reader);

}  // namespace quantscope
