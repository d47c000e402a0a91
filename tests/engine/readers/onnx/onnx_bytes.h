#pragma once

// ONNX models laid out field by field.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace quantscope::test::wire {

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

inline std::string number(int field, std::int64_t value) {
  return varint(field << 3) + varint(value);
}

inline std::string part(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

/// An initializer, with `data` as its further fields.
inline std::string stored(const std::string& name, int type, const std::vector<std::int64_t>& shape,
                          const std::string& data) {
  std::string fields;
  for (const std::int64_t length : shape) fields += number(1, length);
  return part(5, fields + number(2, type) + part(8, name) + data);
}

inline std::string rawFloats(const std::vector<float>& values) {
  return part(9, {reinterpret_cast<const char*>(values.data()), 4 * values.size()});
}

inline std::string setting(const std::string& name, std::int64_t value) {
  return part(5, part(1, name) + number(3, value));
}

inline std::string node(const std::string& operation, const std::vector<std::string>& inputs,
                        const std::string& output, const std::string& further = "") {
  std::string fields;
  for (const std::string& input : inputs) fields += part(1, input);
  return part(1, fields + part(2, output) + part(4, operation) + further);
}

inline std::string modelOf(const std::string& graph, std::int64_t opset = 21,
                           std::int64_t irVersion = 8) {
  return number(1, irVersion) + part(7, graph) + part(8, number(2, opset));
}

}  // namespace quantscope::test::wire
