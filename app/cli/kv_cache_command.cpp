#include <fmt/core.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/kv_cache_output.h"
#include "app/cli/option_values.h"
#include "app/cli/progress_bar.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::int64_t kMostPageSlots = 1024;

struct KvCacheRequest {
  std::optional<std::int64_t> context;
  const KvType* type = nullptr;
  std::filesystem::path capture;
  KvSettings settings;
  std::optional<std::pair<std::int64_t, std::int64_t>> page;  ///< A layer's number and its page.
  std::string needsCapture;  ///< An option that was given and means nothing without one.
};

/// The type that the options mean, once they are known to fit together.
const KvType& settleType(KvCacheRequest& request) {
  if (request.capture.empty()) {
    if (!request.needsCapture.empty())
      throw UsageError(request.needsCapture + " needs --keys-values");
    return request.type != nullptr ? *request.type : kvTypes().front();
  }
  const KvType& type = request.type != nullptr ? *request.type : kvTypeNamed("fp8_e4m3");
  const std::optional<KvElement> element = kvElementNamed(type.name);
  if (!element) {
    reject("--kv-type", std::string(type.name),
           "f32, f16, bf16, fp8_e4m3 or fp8_e5m2 with --keys-values");
  }
  if (!isFp8(*element) && (request.settings.scales.keys || request.settings.scales.values)) {
    throw UsageError("only an FP8 cache has scales");
  }
  request.settings.type = *element;
  return type;
}

void addPage(KvOutcome& outcome, std::int64_t number, std::int64_t page) {
  const auto& layers = outcome.capture->layers();
  const auto layer = std::ranges::find(layers, number, &KvCapture::Layer::number);
  if (layer == layers.end()) {
    throw FileError(outcome.capture->path(), fmt::format("holds no layer {}", number));
  }
  const auto place = static_cast<std::size_t>(layer - layers.begin());
  outcome.pageLayer = number;
  outcome.page = writePage(*outcome.capture, place, page, outcome.errors->settings,
                           outcome.errors->scalesOf(place));
}

void runKvCache(KvCacheRequest request, const Options& options) {
  KvOutcome outcome{.type = settleType(request)};
  if (!request.capture.empty()) outcome.capture.emplace(request.capture);
  // A config.json tells the size before any weights are downloaded.
  const bool isConfig = options.model.filename() == "config.json";
  const auto model = isConfig ? nullptr : modelOf(options);
  try {
    outcome.shape = isConfig ? kvShapeOfConfig(options.model) : kvShapeOf(*model);
    outcome.context = request.context.value_or(outcome.shape->usualContext());
  } catch (const FileError& error) {
    if (!outcome.capture || request.context || isConfig) throw;
    report(std::string("note: ") + error.what());
  }
  if (outcome.capture) {
    outcome.errors = withProgress("Caching", [&](Task& task) {
      return measureKvErrors(*outcome.capture, request.settings, options.device, task);
    });
    if (request.page) addPage(outcome, request.page->first, request.page->second);
  }
  (options.json ? printKvJson : printKvText)(outcome);
}

void takeCacheOptions(Declarer& declarer, const std::shared_ptr<KvCacheRequest>& request) {
  const auto take = [&](const std::string& name, const std::string& placeholder,
                        const std::string& help, const std::string& wanted, auto set) {
    declarer.takeOption(name, placeholder, help, [=](const std::string& text) {
      request->needsCapture = name;
      if (!set(*request, lowerCased(text))) reject(name, text, wanted);
    });
  };
  take("--layout", "NAME", "Of the pages: flash (default) or split", "flash or split",
       [](KvCacheRequest& into, const std::string& text) {
         into.settings.layout = text == "split" ? KvLayout::Split : KvLayout::Flash;
         return text == toString(into.settings.layout);
       });
  declarer.suggest("--layout", {"flash", "split"});
  take("--page-slots", "N", "Tokens to a page (default 16)",
       fmt::format("a number from 1 to {}", kMostPageSlots),
       [](KvCacheRequest& into, const std::string& text) {
         into.settings.pageSlots = numberOf<std::int64_t>(text).value_or(0);
         return into.settings.pageSlots > 0 && into.settings.pageSlots <= kMostPageSlots;
       });
  for (const KvPart part : kKvParts) {
    take(part == KvPart::Keys ? "--key-scale" : "--value-scale", "X",
         fmt::format("FP8's scale for the {} of all layers (default: fitted)", toString(part)),
         "a number from 1e-18 to 1e18", [part](KvCacheRequest& into, const std::string& text) {
           const float scale = numberOf<float>(text).value_or(0);
           into.settings.scales[part] = scale;
           return scale >= kSmallestKvScale && scale <= kLargestKvScale;
         });
  }
  take("--page", "LAYER:PAGE", "Also show the bytes of one page", "a layer and a page, as 0:3",
       [](KvCacheRequest& into, const std::string& text) {
         const std::size_t colon = text.find(':');
         const auto layer = numberOf<std::int64_t>(text.substr(0, colon));
         const auto page = numberOf<std::int64_t>(text.substr(colon + 1));
         if (colon != std::string::npos && layer && page) into.page = {*layer, *page};
         return into.page.has_value();
       });
}

}  // namespace

void declareKvCache(Declarer& declarer) {
  const auto request = std::make_shared<KvCacheRequest>();
  declarer.begin("kv-cache", [request](const Options& options) { runKvCache(*request, options); },
                 "Show the KV cache's size, and its error on captured keys and values",
                 {"model-folder --context 32k", "config.json --context 128k --kv-type q8_0",
                  "model-folder --keys-values kv.safetensors --kv-type fp8_e4m3 --json"});
  declarer.takeModel("MODEL");
  declarer.takeOption(
      "--context", "TOKENS", "As 4096 or 32k (default: the longest that the model is made for)",
      [request](const std::string& text) { request->context = parseContext(text); });
  declarer.takeOption("--kv-type", "TYPE",
                      "As f16 (default), fp8_e4m3 (default with --keys-values) or q8_0",
                      [request](const std::string& text) { request->type = &kvTypeNamed(text); });
  declarer.suggest("--kv-type", namesOfRows(kvTypes()));
  declarer.takeOption("--keys-values", "FILE", "From `calibrate`, to write into a paged cache",
                      [request](const std::string& text) { request->capture = text; });
  takeCacheOptions(declarer, request);
  declarer.takeDevice();
}

}  // namespace quantscope::cli
