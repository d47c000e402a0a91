#include "app/cli/kv_cache_output.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/cli/console.h"
#include "app/cli/json_output.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

using Texts = std::vector<std::string>;

constexpr auto kRight = Table::Align::Right;
constexpr std::int64_t kLineBytes = 16;

Texts warningsOf(const KvOutcome& outcome) {
  Texts warnings = outcome.errors ? outcome.errors->warnings() : Texts();
  if (!outcome.shape) return warnings;
  if (outcome.capture) warnings.push_back(kvMismatch(*outcome.capture, *outcome.shape));
  warnings.push_back(outcome.shape->contextWarning(outcome.context));
  std::erase(warnings, "");
  return warnings;
}

std::string hexOf(std::span<const std::byte> bytes, std::string_view separator) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return fmt::format("{:02x}", fmt::join(first, first + bytes.size(), separator));
}

void printSizes(const KvOutcome& outcome) {
  const KvShape& shape = *outcome.shape;
  print(fmt::format(
      "{}\n{} of context take {} in {}.\n", shape.text(), formatCount(outcome.context, "token"),
      formatBytes(kvCacheBytes(shape, outcome.context, outcome.type)), outcome.type.name));
  for (const std::string& note : shape.notes) print(note + "\n");
  if (outcome.errors) return;
  Table table({{"Type"}, {"Bits", kRight}, {"Per token", kRight}, {"Size", kRight}, {"Runtimes"}});
  for (const KvType& type : kvTypes()) {
    table.add({std::string(type.name), fmt::format("{:.1f}", type.bits()),
               formatBytes(kvBytesPerToken(shape, type)),
               formatBytes(kvCacheBytes(shape, outcome.context, type)),
               std::string(type.runtimes)});
  }
  print("\n");
  table.print();
}

void printErrors(const KvCapture& capture, const KvErrors& errors, KvPart part) {
  std::vector<Table::Column> columns{{"Layer", kRight},
                                     {"Scale", kRight},
                                     {"Peak", kRight},
                                     {"Max error", kRight},
                                     {"All", kRight}};
  std::size_t heads = 0;
  for (const auto& layer : errors.layers) heads = std::max(heads, layer[part].heads.size());
  for (std::size_t head = 0; head < heads; ++head)
    columns.push_back({std::to_string(head), kRight});

  Table table(std::move(columns));
  for (std::size_t layer = 0; layer < errors.layers.size(); ++layer) {
    const KvPartError& result = errors.layers[layer][part];
    Texts cells{std::to_string(capture.layers()[layer].number),
                isFp8(errors.settings.type) ? fmt::format("{:.4e}", result.scale) : "",
                fmt::format("{:.3g}", result.total.peak),
                fmt::format("{:.2e}", result.total.maxError), formatSqnr(result.total.sqnrDb())};
    for (const KvError& head : result.heads) cells.push_back(formatSqnr(head.sqnrDb()));
    table.add(std::move(cells));
  }
  print(fmt::format("\nSQNR of the {} in dB, by head; overall {}\n", toString(part),
                    formatSqnr(errors.total[part].sqnrDb())));
  table.print();
}

void printPage(std::int64_t layer, const KvPages& page) {
  const KvGeometry& geometry = page.geometry;
  print(fmt::format("\nThe {} of layer {}, tokens {} to {}\n", toString(page.part), layer,
                    page.tokens.begin, page.tokens.end - 1));
  Table table(
      {{"Offset", kRight}, {"Bytes"}, {"Slot", kRight}, {"Head", kRight}, {"Element", kRight}});
  for (std::int64_t offset = 0; offset < geometry.bytes(); offset += kLineBytes) {
    const auto [slot, column] = geometry.cellAt(page.part, offset / bytesOf(geometry.type));
    const auto line =
        std::span(page.bytes).subspan(offset, std::min(kLineBytes, geometry.bytes() - offset));
    table.add({fmt::format("{:x}", offset), hexOf(line, " "), std::to_string(slot),
               std::to_string(column / geometry.headSize),
               std::to_string(column % geometry.headSize)});
  }
  table.print();
}

template <typename Items, typename Write>
std::string jsonList(const Items& items, const Write& write) {
  Texts texts;
  texts.reserve(std::size(items));
  for (const auto& item : items) texts.push_back(write(item));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string errorMembers(const KvError& error) {
  const std::optional<double> sqnr = error.sqnrDb();
  return fmt::format(
      R"("sqnr_db": {}, "mse": {}, "max_abs_error": {}, "peak": {}, "clipped": {}, "zeroed": {}, )"
      R"("non_finite": {})",
      sqnr ? fmt::to_string(*sqnr) : "null", error.mse(), error.maxError, double{error.peak},
      error.clipped, error.zeroed, error.nonFinite);
}

std::string errorJson(const KvError& error) { return "{" + errorMembers(error) + "}"; }

std::string partJson(const KvPartError& part) {
  return fmt::format(R"({{"scale": {}, {}, "heads": {}}})", double{part.scale},
                     errorMembers(part.total), jsonList(part.heads, errorJson));
}

std::string entryJson(const KvEntry& entry) {
  return fmt::format(R"({{"size": {}, "tokens": {}}})", entry.size, entry.tokens);
}

void addSizeMembers(const KvOutcome& outcome, Texts& members) {
  const KvShape& shape = *outcome.shape;
  const auto size = [&](const KvType& type) {
    return fmt::format(R"("bytes": {}, "bytes_per_token": {})",
                       kvCacheBytes(shape, outcome.context, type), kvBytesPerToken(shape, type));
  };
  members.push_back(fmt::format(R"("context": {}, {})", outcome.context, size(outcome.type)));
  members.push_back(R"("sizes": )" + jsonList(kvTypes(), [&](const KvType& type) {
                      return fmt::format(R"({{"type": "{}", {}}})", type.name, size(type));
                    }));
  members.push_back(
      R"("shape": )" + jsonList(shape.layers, [](const KvLayer& layer) {
        return fmt::format(
            R"({{"heads": {}, "key_size": {}, "value_size": {}, "window": {}, "entries": {}}})",
            layer.heads, layer.keySize, layer.valueSize,
            layer.window > 0 ? std::to_string(layer.window) : "null",
            jsonList(layer.entries, entryJson));
      }));
  members.push_back(R"("notes": )" + jsonList(shape.notes, jsonString));
}

void addErrorMembers(const KvCapture& capture, const KvErrors& errors, Texts& members) {
  members.push_back(fmt::format(R"("backend": "{}", "layout": "{}", "page_slots": {})",
                                errors.device.backend, toString(errors.settings.layout),
                                errors.settings.pageSlots));
  members.push_back(fmt::format(R"("total": {{"keys": {}, "values": {}}})",
                                errorJson(errors.total.keys), errorJson(errors.total.values)));
  auto result = errors.layers.begin();
  members.push_back(
      R"("layers": )" + jsonList(capture.layers(), [&](const KvCapture::Layer& layer) {
        const ByPart<KvPartError>& parts = *result++;
        return fmt::format("\n    {{\"layer\": {}, \"tokens\": {}, \"keys\": {}, \"values\": {}}}",
                           layer.number, layer.tokens, partJson(parts.keys),
                           partJson(parts.values));
      }));
}

}  // namespace

void printKvText(const KvOutcome& outcome) {
  if (outcome.shape) printSizes(outcome);
  if (outcome.errors) {
    print(fmt::format("{} written as {} in the {} layout, on {}.\n",
                      formatCount(outcome.capture->layers().front().tokens, "captured token"),
                      outcome.type.name, toString(outcome.errors->settings.layout),
                      outcome.errors->device.name));
    for (const KvPart part : kKvParts) printErrors(*outcome.capture, *outcome.errors, part);
  }
  if (outcome.page) {
    for (const KvPart part : kKvParts) printPage(outcome.pageLayer, (*outcome.page)[part]);
  }
  for (const std::string& warning : warningsOf(outcome)) report("warning: " + warning);
}

void printKvJson(const KvOutcome& outcome) {
  Texts members{fmt::format(R"("type": "{}")", outcome.type.name)};
  if (outcome.shape) addSizeMembers(outcome, members);
  if (outcome.errors) addErrorMembers(*outcome.capture, *outcome.errors, members);
  if (const auto& page = outcome.page) {
    members.push_back(fmt::format(
        R"("page": {{"layer": {}, "first_token": {}, "tokens": {}, "keys": "{}", "values": "{}"}})",
        outcome.pageLayer, page->keys.tokens.begin, page->keys.tokens.size(),
        hexOf(page->keys.bytes, ""), hexOf(page->values.bytes, "")));
  }
  members.push_back(R"("warnings": )" + jsonList(warningsOf(outcome), jsonString));
  print(fmt::format("{{\n  {}\n}}\n", fmt::join(members, ",\n  ")));
}

}  // namespace quantscope::cli
