#include "engine/report/json_document.h"

#include <nlohmann/json.hpp>

namespace quantscope::json_document {

std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json orNull(std::optional<double> value) { return value ? Json(*value) : Json(); }
Json orNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

void writeDocument(const Json& members, std::string_view listName, std::size_t count,
                   const std::function<Json(std::size_t)>& itemAt, const TextSink& sink) {
  sink("{\n");
  for (const auto& member : members.items()) {
    sink("  " + dump(member.key()) + ": " + dump(member.value()) + ",\n");
  }
  sink("  " + dump(listName) + ": [");
  for (std::size_t i = 0; i < count; ++i) sink((i == 0 ? "\n    " : ",\n    ") + dump(itemAt(i)));
  sink(count == 0 ? "]\n}\n" : "\n  ]\n}\n");
}

Json modelJson(const PreparedModel& model) {
  const Catalogue& catalogue = model.catalogue();
  Json json;
  json["path"] = orNull(catalogue.path.string());
  json["title"] = catalogue.title;
  json["format"] = catalogue.format;
  json["synthetic"] = catalogue.synthetic;
  return json;
}

Json tensorJson(const TensorInfo& tensor) {
  Json json;
  json["name"] = tensor.name;
  json["dtype"] = tensor.typeName;
  json["shape"] = tensor.sourceShape();
  if (tensor.turned) json["turn"] = {{"axes", tensor.turn->axes}, {"shape", tensor.shape}};
  if (!tensor.tiedTo.empty()) json["tied_to"] = tensor.tiedTo;
  json["weights"] = tensor.bareCodes == BareCodes::Packed ? Json() : Json(tensor.elements());
  if (const Label& label = tensor.label; !label.part.empty()) {
    json["label"] = {
        {"layer", label.layer}, {"class", orNull(label.layerClass)}, {"part", label.part}};
  }
  if (!tensor.note.empty()) json["note"] = tensor.note;
  return json;
}

}  // namespace quantscope::json_document
