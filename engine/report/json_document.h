#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "engine/report/outcome.h"

/// The parts of the JSON that users see. Its keys are promised: add to them, but never rename or
/// remove one.
namespace quantscope::json_document {

using Json = nlohmann::ordered_json;

/// ASCII, so that no name can send control characters to a terminal.
std::string dump(const Json& value);

Json orNull(std::optional<double> value);
Json orNull(const std::string& text);

/// Writes an object with a member on each line, and last a list with an item on each line. Only
/// one item is in memory at a time.
void writeDocument(const Json& members, std::string_view listName, std::size_t count,
                   const std::function<Json(std::size_t)>& itemAt, const TextSink& sink);

Json modelJson(const PreparedModel& model);
Json tensorJson(const TensorInfo& tensor);

}  // namespace quantscope::json_document
