#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/json_output.h"
#include "app/cli/packed_tensor.h"
#include "app/cli/table.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::int64_t kBytesPerLine = 16;

void appendHex(std::string& text, std::byte byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  text += kDigits[std::to_integer<unsigned>(byte) >> 4];
  text += kDigits[std::to_integer<unsigned>(byte) & 15];
}

std::string spell(Range range) {
  return range.size() == 1 ? std::to_string(range.begin)
                           : fmt::format("{}-{}", range.begin, range.end - 1);
}

Range recordsOf(const PackedTensor& tensor, int plane) {
  return tensor.blocks().empty() ? Range() : tensor.layout().recordsOf(plane, tensor.blocks());
}

void printJson(PackedTensor& tensor) {
  const Layout& layout = tensor.layout();
  print(fmt::format(R"({{
  "tensor": {},
  "scheme": {},
  "block_size": {},
  "block_count": {},
  "blocks": [{}, {}],
  "planes": [)",
                    jsonString(tensor.info().name), jsonString(toString(layout.scheme())),
                    layout.blockSize(), layout.blockCount(), tensor.blocks().begin,
                    tensor.blocks().end));
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
    Range rest = recordsOf(tensor, plane);
    print(plane == 0 ? "\n    " : ",\n    ");
    print(fmt::format(R"({{"name":{},"offset":{},"bytes":{},"hex":")",
                      jsonString(layout.planes()[plane].name), rest.begin, rest.size()));
    while (!rest.empty()) {
      const std::span<const std::byte> page = tensor.bytesFrom(plane, rest);
      std::string hex;
      for (const std::byte byte : page) appendHex(hex, byte);
      print(hex);
      rest.begin += std::ssize(page);
    }
    print("\"}");
  }
  print("\n  ]\n}\n");
}

/// What some neighbouring bytes of one block hold.
struct Meaning {
  std::int64_t block = 0;
  std::vector<int> fields;  ///< None if the bytes are padding.
  Range weights;
  std::uint64_t itemBits = 0;  ///< Which bits of their items they are.
};

Range hull(Range a, Range b) {
  return a.empty() ? b : Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

Meaning meaningOf(const Layout& layout, int plane, std::int64_t byte) {
  Meaning meaning;
  for (int bit = 0; bit < 8; ++bit) {
    const BitOwner owner = layout.ownerOf(plane, 8 * byte + bit);
    meaning.block = owner.block;
    if (owner.field < 0) continue;
    if (std::count(meaning.fields.begin(), meaning.fields.end(), owner.field) == 0) {
      meaning.fields.push_back(owner.field);
    }
    meaning.weights = hull(meaning.weights, owner.weights);
    meaning.itemBits |= std::uint64_t{1} << owner.shift;
  }
  return meaning;
}

/// A line ends with its block or field, and where a field moves on to another bit of its codes.
bool continues(const Layout& layout, const Meaning& line, const Meaning& next) {
  if (line.block != next.block || line.fields != next.fields) return false;
  if (line.fields.size() != 1) return true;
  if (layout.fields()[line.fields[0]].role != Role::Code) return next.weights == line.weights;
  return !std::has_single_bit(line.itemBits) || next.itemBits == line.itemBits;
}

std::string explain(PackedTensor& tensor, const Meaning& meaning) {
  if (meaning.fields.empty()) return "padding";
  std::string text;
  for (const int index : meaning.fields) {
    text.append(text.empty() ? "" : ", ").append(tensor.layout().fields()[index].name);
  }
  if (meaning.fields.size() == 1) {
    const Field& field = tensor.layout().fields()[meaning.fields[0]];
    if (field.bits > 1 && std::has_single_bit(meaning.itemBits)) {
      text += fmt::format(" bit {}", std::countr_zero(meaning.itemBits));
    } else if (field.role == Role::Scale) {
      text += fmt::format(" {}", tensor.readingOf(meaning.weights.begin).scale);
    } else if (field.role == Role::Offset) {
      text += fmt::format(" {}", tensor.readingOf(meaning.weights.begin).offset.value_or(0));
    }
  }
  return fmt::format("{} of weight{} {}", text, meaning.weights.size() == 1 ? "" : "s",
                     spell(meaning.weights));
}

void printPlane(PackedTensor& tensor, int plane) {
  const Layout& layout = tensor.layout();
  const Plane& description = layout.planes()[plane];
  const Range range = recordsOf(tensor, plane);
  const std::int64_t hexWidth =
      std::max<std::int64_t>(5, 3 * std::min(kBytesPerLine, description.recordBytes) - 1);
  const std::size_t blockWidth =
      std::max<std::size_t>(5, std::to_string(tensor.blocks().end).size());
  const auto printLine = [&](std::string_view offset, std::string_view block, std::string_view hex,
                             std::string_view note) {
    print(
        fmt::format("{:<8}  {:>{}}  {:<{}}  {}\n", offset, block, blockWidth, hex, hexWidth, note));
  };

  print(fmt::format("\nPlane {}: {}, {} for each block\n", description.name,
                    formatCount(description.bytes, "byte"), formatCount(description.recordBytes)));
  printLine("Offset", "Block", "Bytes", "Field");
  for (std::int64_t first = range.begin, end = first; first < range.end; first = end) {
    Meaning line = meaningOf(layout, plane, first);
    for (end = first + 1; end < std::min(range.end, first + kBytesPerLine); ++end) {
      const Meaning next = meaningOf(layout, plane, end);
      if (!continues(layout, line, next)) break;
      line.weights = hull(line.weights, next.weights);
      line.itemBits |= next.itemBits;
    }
    std::string hex;
    for (std::int64_t byte = first; byte < end; ++byte) {
      if (byte > first) hex += ' ';
      appendHex(hex, tensor.bytesFrom(plane, {byte, byte + 1}).front());
    }
    printLine(fmt::format("{:08x}", first), std::to_string(line.block), hex, explain(tensor, line));
  }
}

void printText(PackedTensor& tensor) {
  const Layout& layout = tensor.layout();
  Table heading({{}, {}});
  heading.add(
      {"Tensor", fmt::format("{}, {}{}", tensor.info().name, formatShape(tensor.info().shape),
                             tensor.synthetic() ? ", of the synthetic sample" : "")});
  heading.add({"Scheme", toString(layout.scheme()) + (tensor.stored() ? ", as stored" : "")});
  heading.add({"Packed", fmt::format("{} of {}, {}", formatCount(layout.blockCount(), "block"),
                                     formatCount(layout.blockSize(), "weight"),
                                     formatBytes(layout.totalBytes()))});
  heading.print();
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) printPlane(tensor, plane);
}

}  // namespace

void runBytes(const Options& options) {
  PackedTensor tensor(options);
  if (options.json) {
    printJson(tensor);
  } else {
    printText(tensor);
  }
}

}  // namespace quantscope::cli
