#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "app/cli/code_listing.h"
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/json_output.h"
#include "app/cli/option_values.h"
#include "app/cli/packed_tensor.h"
#include "app/cli/plane_listing.h"
#include "app/cli/reading_flags.h"
#include "app/cli/table.h"
#include "engine/inspect/hex_text.h"
#include "engine/model/act_order.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::int64_t kValuesPerLine = 8;

struct BytesRequest {
  std::optional<Range> blocks;
  bool hex = false;
  std::optional<ReadingMode> reading;
};

Range parseBlocks(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string from = text.substr(0, colon);
  std::optional<std::int64_t> begin = numberOf<std::int64_t>(from);
  std::optional<std::int64_t> end;
  if (colon != std::string::npos) {
    if (from.empty()) begin = 0;
    end = colon + 1 == text.size() ? INT64_MAX : numberOf<std::int64_t>(text.substr(colon + 1));
  } else if (begin && *begin < INT64_MAX) {
    end = *begin + 1;
  }
  if (!begin || !end || *begin >= *end) reject("--blocks", text, "A:B with A below B, as 0:4");
  return {*begin, *end};
}

Range recordsOf(const PackedTensor& tensor, int plane) {
  return tensor.blocks().empty() ? Range() : tensor.layout().recordsOf(plane, tensor.blocks());
}

void printHex(PackedTensor& tensor, int plane, Range bytes) {
  while (!bytes.empty()) {
    const std::span<const std::byte> page = tensor.bytesFrom(plane, bytes);
    print(toHex(page));
    bytes.begin += std::ssize(page);
  }
}

void printHexText(PackedTensor& tensor) {
  // Standard output holds only digits, and they cannot be read without their scheme.
  if (!tensor.reason().empty()) {
    report(
        fmt::format("the scheme is {}: {}", shortName(tensor.layout().scheme()), tensor.reason()));
  }
  for (int plane = 0; plane < std::ssize(tensor.layout().planes()); ++plane) {
    for (const Range bytes : tensor.recordsIn(plane)) printHex(tensor, plane, bytes);
    print("\n");
  }
}

float valueAt(PackedTensor& tensor, const CodeReader& reader, std::int64_t weight) {
  return reader.valueOf(tensor.readingOf(weight), weight % tensor.layout().matrix().columns);
}

void printValuesJson(PackedTensor& tensor, const CodeReader& reader) {
  const std::int64_t first = tensor.layout().weightsOf(tensor.blocks().begin).begin;
  const std::int64_t end = tensor.layout().weightsOf(tensor.blocks().end - 1).end;
  print(",\n  \"values\": [");
  for (std::int64_t weight = first; weight < end; ++weight) {
    const double value = valueAt(tensor, reader, weight);
    if (weight > first) print(",");
    print(std::isfinite(value) ? fmt::format("{}", value) : "null");
  }
  print("]");
}

void printJson(PackedTensor& tensor, const std::optional<CodeReader>& reader) {
  const Layout& layout = tensor.layout();
  print(fmt::format(R"({{
  "tensor": {},
  "scheme": {},
  "reason": {},
  "block_size": {},
  "block_count": {},
  "blocks": [{}, {}],
  "planes": [)",
                    jsonString(tensor.info().name), jsonString(toString(layout.scheme())),
                    tensor.reason().empty() ? "null" : jsonString(tensor.reason()),
                    layout.blockSize(), layout.blockCount(), tensor.blocks().begin,
                    tensor.blocks().end));
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
    const Range rest = recordsOf(tensor, plane);
    print(plane == 0 ? "\n    " : ",\n    ");
    print(fmt::format(R"({{"name":{},"offset":{},"bytes":{},"hex":")",
                      jsonString(layout.planes()[plane].name), rest.begin, rest.size()));
    printHex(tensor, plane, rest);
    print("\"}");
  }
  print("\n  ]");
  if (reader) printValuesJson(tensor, *reader);
  print("\n}\n");
}

void printValues(PackedTensor& tensor, const CodeReader& reader) {
  print(fmt::format("\nValues: {}\n{:<10}  Values\n", reader.formula(), "Weight"));
  for (std::int64_t block = tensor.blocks().begin; block < tensor.blocks().end; ++block) {
    const Range weights = tensor.layout().weightsOf(block);
    for (std::int64_t first = weights.begin; first < weights.end; first += kValuesPerLine) {
      std::string line = fmt::format("{:<10} ", first);
      for (std::int64_t at = first; at < std::min(weights.end, first + kValuesPerLine); ++at) {
        line += fmt::format(" {:>12.6g}", valueAt(tensor, reader, at));
      }
      print(line + "\n");
    }
  }
}

void printText(PackedTensor& tensor, const std::optional<CodeReader>& reader) {
  const Layout& layout = tensor.layout();
  Table heading({{}, {}});
  heading.add(
      {"Tensor", fmt::format("{}, {}{}", tensor.info().name, formatShape(tensor.info().shape),
                             tensor.synthetic() ? ", of the synthetic sample" : "")});
  if (tensor.info().turned) {
    heading.add({"Turned", "from " + formatShape(tensor.info().sourceShape()) +
                               ", so that blocks run along the inputs"});
  }
  heading.add({"Scheme", shortName(layout.scheme()) + (tensor.stored() ? ", as stored" : "")});
  if (tensor.stored() && tensor.info().actOrder) heading.add({"Order", kActOrderNote});
  if (!tensor.reason().empty()) heading.add({"Why", tensor.reason()});
  heading.add({"Packed", fmt::format("{} of {}, {}", formatCount(layout.blockCount(), "block"),
                                     formatCount(layout.blockSize(), "weight"),
                                     formatBytes(layout.totalBytes()))});
  heading.print();
  for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) printPlane(tensor, plane);
  printSharedCodes(tensor);
  if (reader) printValues(tensor, *reader);
}

void runBytes(const BytesRequest& request, const Options& options) {
  PackedTensor tensor(options, request.blocks);
  std::optional<CodeReader> reader;
  if (request.reading) reader.emplace(tensor.layout().scheme(), *request.reading);
  if (request.hex) {
    printHexText(tensor);
  } else if (options.json) {
    printJson(tensor, reader);
  } else {
    printText(tensor, reader);
  }
}

}  // namespace

void declareBytes(Declarer& declarer) {
  const auto request = std::make_shared<BytesRequest>();
  declarer.begin("bytes", [request](const Options& options) { runBytes(*request, options); },
                 "Show a tensor's packed bytes, field by field",
                 {"model.safetensors h.0.mlp.c_fc.weight --scheme kbit3 --blocks 0:4",
                  "model.keras layers/dense/vars/0 --scheme uniquant4 --hex",
                  "model.keras layers/dense/vars/0 --scheme uniquant4 --blocks 0 --literal"});
  declarer.takeModel("MODEL");
  declarer.takeTensor();
  declarer.takeOption("--blocks", "A:B", "Only the blocks from A up to, but not including, B",
                      [request](const std::string& text) { request->blocks = parseBlocks(text); });
  declarer.takeFlag("--hex", "Print only the hex digits, a line for each plane",
                    [request] { request->hex = true; });
  declarer.excludes("--hex", "--json");
  takeReading(declarer, "Also list the values: ", request->reading);
  for (const char* flag : kReadingFlags) declarer.excludes(flag, "--hex");
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeRounding();
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
