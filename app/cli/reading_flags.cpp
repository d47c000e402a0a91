#include "app/cli/reading_flags.h"

namespace quantscope::cli {

void takeReading(Declarer& declarer, const std::string& lead, std::optional<ReadingMode>& reading) {
  const auto take = [&](const char* name, const char* help, bool ReadingMode::* part, bool on) {
    declarer.takeFlag(name, lead + help, [&reading, part, on] {
      if (!reading) reading.emplace();
      (*reading).*part = on;
    });
  };
  const auto& [balanced, unbalanced, literal] = kReadingFlags;
  take(balanced, "codes less their bias", &ReadingMode::balanced, true);
  take(unbalanced, "codes with their bias", &ReadingMode::balanced, false);
  take(literal, "not multiplied by the scale", &ReadingMode::literal, true);
  declarer.excludes(unbalanced, balanced);
}

}  // namespace quantscope::cli
