#include "engine/readers/numpy/npy_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "engine/text.h"

namespace quantscope {
namespace {

/// Each member takes one piece of a Python literal off the text, or says that it is not there.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool string(std::string& value) {
    skipSpace();
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) return false;
    for (std::size_t i = 1; i < rest_.size(); i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] != rest_[0]) continue;
      value = rest_.substr(1, i - 1);
      rest_.remove_prefix(i + 1);
      return true;
    }
    return false;
  }

  bool flag(bool& value) {
    value = take("True");
    return value || take("False");
  }

  bool lengths(std::vector<std::int64_t>& values) {
    if (!take("(")) return false;
    while (!take(")")) {
      values.push_back(takeNumber<std::int64_t>(rest_).value_or(-1));
      if (values.back() < 0) return false;
      take("L");  // Python 2 marks long integers.
      if (!take(",")) return take(")");
    }
    return true;
  }

  /// Passes over a list with all that it holds.
  bool list() {
    if (!take("[")) return false;
    std::string ignored;
    for (int depth = 1; depth > 0;) {
      if (take("[")) {
        ++depth;
      } else if (take("]")) {
        --depth;
      } else if (!string(ignored)) {
        if (rest_.empty() || rest_[0] == '\'' || rest_[0] == '"') return false;
        rest_.remove_prefix(1);
      }
    }
    return true;
  }

 private:
  void skipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kWhiteSpace), rest_.size()));
  }

  std::string_view rest_;
};

struct NpyKind {
  char code;
  std::string_view name;
  bool numeric;  ///< Its name ends in the number of bits.
  int parts;     ///< Numbers in an element, each with its own byte order. Zero for raw bytes.
};

constexpr auto kKinds = std::to_array<NpyKind>({
    {'f', "float", true, 1},
    {'i', "int", true, 1},
    {'u', "uint", true, 1},
    {'c', "complex", true, 2},
    {'b', "bool", false, 1},
    {'M', "datetime64", false, 1},
    {'m', "timedelta64", false, 1},
    {'S', "string", false, 0},
    {'V', "void", false, 0},
});

}  // namespace

std::optional<NpyHeader> parseNpyHeader(std::string_view text) {
  LiteralScanner scanner(text);
  if (!scanner.take("{")) return std::nullopt;
  NpyHeader header;
  std::set<std::string> keys;
  while (!scanner.take("}")) {
    std::string key;
    if (!scanner.string(key) || !scanner.take(":") || !keys.insert(key).second) return std::nullopt;
    const bool understood = (key == "descr" && (scanner.string(header.descr) || scanner.list())) ||
                            (key == "fortran_order" && scanner.flag(header.fortranOrder)) ||
                            (key == "shape" && scanner.lengths(header.shape));
    if (!understood) return std::nullopt;
    scanner.take(",");
  }
  if (keys.size() != 3) return std::nullopt;
  return header;
}

std::optional<NumpyType> numpyTypeOf(std::string_view descr) {
  if (descr.empty()) return NumpyType{"record"};
  const bool bigEndian = descr[0] == '>';
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  if (descr.empty()) return std::nullopt;
  if (descr[0] == 'O') return NumpyType{"object"};

  std::string_view digits = descr.substr(1);
  const int size = takeNumber<int>(digits).value_or(-1);
  if (size < 0) return std::nullopt;
  if (descr[0] == 'U') return NumpyType{"string", std::int64_t{4} * size, bigEndian ? 4 : 1};
  const auto* const kind = std::ranges::find(kKinds, descr[0], &NpyKind::code);
  if (kind == kKinds.end()) return std::nullopt;
  if (kind->parts == 0) return NumpyType{std::string(kind->name), size};
  if (size < kind->parts || size > 32 || !std::has_single_bit(static_cast<unsigned>(size)) ||
      (kind->code == 'b' && size != 1)) {
    return std::nullopt;
  }
  return NumpyType{
      kind->numeric ? fmt::format("{}{}", kind->name, 8 * size) : std::string(kind->name), size,
      bigEndian ? size / kind->parts : 1};
}

}  // namespace quantscope
