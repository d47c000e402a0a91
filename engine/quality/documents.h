#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>

/// What a model is calibrated or scored on, as the runner takes it: a list of objects. Each has
/// `text` or the `messages` of a chat, and perhaps the `place` that it came from. These throw
/// FileError.
namespace quantscope {

/// Enough for `tokens`. JSON Lines give a document for each line, a JSON array one for each
/// item, and any other text is one.
nlohmann::json readDocuments(const std::filesystem::path& path, std::int64_t tokens);

/// Each line of the text, with the same line of the other file as its `answer`. Pairs with a blank
/// side are left out.
nlohmann::json readPairs(const std::filesystem::path& text, const std::filesystem::path& answers,
                         std::int64_t tokens);

}  // namespace quantscope
