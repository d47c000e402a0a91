#include <fmt/core.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/json_output.h"
#include "app/cli/option_values.h"
#include "app/cli/progress_bar.h"
#include "app/cli/reading_flags.h"
#include "engine/inspect/hex_text.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

struct DecodeRequest {
  DataType type = DataType::F32;

  // These describe hex text.
  bool hex = false;
  OptionalScheme scheme;
  std::vector<std::int64_t> shape;
  std::optional<ReadingMode> reading;
};

std::vector<std::int64_t> parseShape(const std::string& text) {
  std::vector<std::int64_t> shape;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find_first_of("xX", begin), text.size());
    shape.push_back(numberOf<std::int64_t>(text.substr(begin, end - begin)).value_or(0));
    if (shape.back() == 0) reject("--shape", text, "lengths above 0 joined by x, as 64x768");
    begin = end + 1;
  }
  return shape;
}

void runDecode(const DecodeRequest& request, const Options& options) {
  const std::filesystem::path& path = options.output.path;
  if (lowerCased(path.extension().string()) != ".safetensors") {
    throw UsageError("a decoded model is safetensors; end its name in .safetensors");
  }
  const ModelPointer model =
      request.hex ? withContext(openHexText(options.model, *request.scheme, request.shape,
                                            request.reading.value_or(ReadingMode())))
                  : modelOf(options);
  const std::vector<std::string> warnings = withProgress("Decoding", [&](Task& task) {
    return decodeModel(*model, request.type, options.output, task);
  });

  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path));
  if (options.json) return printDecodedJson(options, request.type, bytes, warnings);
  for (const std::string& warning : warnings) report("warning: " + warning);
  print(fmt::format("Wrote {} ({}, {})\n", printable(path.string()), toString(request.type),
                    formatBytes(bytes)));
}

void takeHexText(Declarer& declarer, const std::shared_ptr<DecodeRequest>& request) {
  declarer.takeFlag("--hex", "MODEL is the hex text of one packed tensor",
                    [request] { request->hex = true; });
  declarer.takeOption("--scheme", "SCHEME", "Of the hex text", [request](const std::string& text) {
    request->scheme = parseChoice(text);
    if (!request->scheme) reject("--scheme", text, "the scheme that packed the bytes");
  });
  declarer.suggest("--scheme", schemeNames());
  declarer.takeOption("--shape", "RxC", "Of the hex text: rows x row length, or any other axes",
                      [request](const std::string& text) { request->shape = parseShape(text); });
  takeReading(declarer, "Read hex text as: ", request->reading);

  declarer.excludes("--hex", "--sample");
  for (const char* option : {"--scheme", "--shape"}) {
    declarer.needs("--hex", option);
    declarer.needs(option, "--hex");
  }
  for (const char* flag : kReadingFlags) declarer.needs(flag, "--hex");
}

}  // namespace

void declareDecode(Declarer& declarer) {
  const auto request = std::make_shared<DecodeRequest>();
  declarer.begin("decode", [request](const Options& options) { runDecode(*request, options); },
                 "Write a model's values as plain safetensors",
                 {"model-kbit4.h5 -o decoded.safetensors --dtype bf16",
                  "kernel.hex --hex --scheme uniquant4:b32 --shape 64x768 -o kernel.safetensors"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The file to write", true);
  declarer.takeOption("--dtype", "TYPE",
                      "Of floating and quantized tensors: f32 (default), f16 or bf16",
                      [request](const std::string& text) { request->type = parseFloatType(text); });
  declarer.suggest("--dtype", {"f32", "f16", "bf16"});
  takeHexText(declarer, request);
  declarer.takeDeviceWith("Accepted as in the other commands; decoding runs on the CPU");
}

}  // namespace quantscope::cli
