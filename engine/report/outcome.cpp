#include "engine/report/outcome.h"

#include "engine/analysis/fixed_results.h"
#include "engine/io/output_file.h"

namespace quantscope {

DeviceInfo deviceOf(const Outcome& outcome) {
  const auto& fixed = outcome.model.catalogue().fixed;
  return fixed ? fixed->device.value_or(outcome.device) : outcome.device;
}

void writeText(OutputFile& file, const std::function<void(const TextSink&)>& compose) {
  constexpr std::size_t kBufferBytes = 1 << 20;
  std::string pending;
  std::int64_t written = 0;
  const auto flush = [&] {
    file.reserve(written + std::ssize(pending));
    file.write(written, std::as_bytes(std::span(pending)));
    written += std::ssize(pending);
    pending.clear();
  };
  compose([&](std::string_view text) {
    pending += text;
    if (pending.size() >= kBufferBytes) flush();
  });
  flush();
  file.commit();
}

}  // namespace quantscope
