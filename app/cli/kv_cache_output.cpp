#include "app/cli/kv_cache_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/cli/console.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/report/json_document.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

using json_document::Json;
using Texts = std::vector<std::string>;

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

/// `json` with the members for `error` after its own.
Json errorJson(const KvError& error, Json json = {}) {
  json.update({{"sqnr_db", json_document::orNull(error.sqnrDb())},
               {"mse", error.mse()},
               {"max_abs_error", error.maxError},
               {"peak", error.peak},
               {"clipped", error.clipped},
               {"zeroed", error.zeroed},
               {"non_finite", error.nonFinite}});
  return json;
}

Json partJson(const KvPartError& part) {
  Json json = errorJson(part.total, {{"scale", part.scale}});
  Json& heads = json["heads"] = Json::array();
  for (const KvError& head : part.heads) heads.push_back(errorJson(head));
  return json;
}

Json layerShapeJson(const KvLayer& layer) {
  Json entries = Json::array();
  for (const KvEntry& entry : layer.entries) {
    entries.push_back({{"size", entry.size}, {"tokens", entry.tokens}});
  }
  return {{"heads", layer.heads},
          {"key_size", layer.keySize},
          {"value_size", layer.valueSize},
          {"window", layer.window > 0 ? Json(layer.window) : Json()},
          {"entries", entries}};
}

void addSizeMembers(const KvOutcome& outcome, Json& members) {
  const KvShape& shape = *outcome.shape;
  const auto addSize = [&](const KvType& type, Json& json) {
    json["bytes"] = kvCacheBytes(shape, outcome.context, type);
    json["bytes_per_token"] = kvBytesPerToken(shape, type);
  };
  members["context"] = outcome.context;
  addSize(outcome.type, members);
  for (const KvType& type : kvTypes()) {
    addSize(type, members["sizes"].emplace_back(Json{{"type", type.name}}));
  }
  members["shape"] = Json::array();
  for (const KvLayer& layer : shape.layers) members["shape"].push_back(layerShapeJson(layer));
  members["notes"] = shape.notes;
}

void addErrorMembers(const KvCapture& capture, const KvErrors& errors, Json& members) {
  members["backend"] = errors.device.backend;
  members["layout"] = toString(errors.settings.layout);
  members["page_slots"] = errors.settings.pageSlots;
  members["total"] = {{"keys", errorJson(errors.total.keys)},
                      {"values", errorJson(errors.total.values)}};
  for (std::size_t i = 0; i < errors.layers.size(); ++i) {
    members["layers"].push_back({{"layer", capture.layers()[i].number},
                                 {"tokens", capture.layers()[i].tokens},
                                 {"keys", partJson(errors.layers[i].keys)},
                                 {"values", partJson(errors.layers[i].values)}});
  }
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
  Json members{{"type", outcome.type.name}};
  if (outcome.shape) addSizeMembers(outcome, members);
  if (outcome.errors) addErrorMembers(*outcome.capture, *outcome.errors, members);
  if (const auto& page = outcome.page) {
    members["page"] = {{"layer", outcome.pageLayer},
                       {"first_token", page->keys.tokens.begin},
                       {"tokens", page->keys.tokens.size()},
                       {"keys", hexOf(page->keys.bytes, "")},
                       {"values", hexOf(page->values.bytes, "")}};
  }
  const Texts warnings = warningsOf(outcome);
  json_document::writeDocument(
      members, "warnings", warnings.size(), [&](std::size_t i) { return warnings[i]; }, print);
}

}  // namespace quantscope::cli
