#pragma once

#include <array>
#include <optional>
#include <string>

#include "app/cli/declarer.h"
#include "engine/inspect/code_reader.h"

namespace quantscope::cli {

inline constexpr std::array kReadingFlags{"--balanced", "--unbalanced", "--literal"};

/// Takes the flags that say how codes are read. Any of them fills `reading`, which must outlive the
/// parsing. Their help starts with `lead`.
void takeReading(Declarer& declarer, const std::string& lead, std::optional<ReadingMode>& reading);

}  // namespace quantscope::cli
