#include "engine/runner/connection.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/platform/out_of_memory.h"
#include "engine/runner/embedded.h"
#include "engine/runner/installation.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Neither JSON nor the libraries that read tokenizers and safetensors take other names.
void requireUtf8Paths(const nlohmann::json& request) {
  for (const char* key : {"path", "folder", "calibration"}) {
    const auto path = request.find(key);
    try {
      if (path != request.end()) path->dump();
    } catch (const nlohmann::json::type_error&) {
      throw FileError(path->get<std::string>(),
                      "has a path that is not UTF-8, which the runner cannot open; rename it");
    }
  }
}

}  // namespace

// With -E and a script, neither the working folder nor PYTHONPATH can bring in other code.
Connection::Connection(std::int64_t slotBytes)
    : python_(requireInstallation()),
      slot_(slotBytes),
      archive_(memoryFile(embedded::runner())),
      process_({python_, "-E", "-B", fmt::format("/proc/self/fd/{}", ChildProcess::kFirstInherited),
                std::to_string(ChildProcess::kFirstInherited + 1)},
               {"HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1"}, {&archive_, &slot_.file()}) {}

void Connection::ask(nlohmann::json request, Task& task, const Handler& handle,
                     const std::function<void()>& meanwhile) {
  requireUtf8Paths(request);
  if (request.contains("source")) requireUtf8Paths(request["source"]);
  while (busy_) receive(task);
  send(std::move(request));
  busy_ = true;
  try {
    if (meanwhile) meanwhile();
    while (busy_) {
      if (const nlohmann::json message = receive(task); !message.contains("done")) handle(message);
    }
  } catch (...) {
    if (busy_) send({{"cancel", true}});
    throw;
  }
}

void Connection::send(nlohmann::json message) {
  constexpr int kProtocolVersion = 1;
  message["version"] = kProtocolVersion;
  process_.writeLine(message.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

/// Throws the FileError for a runner that has ended or is at fault itself.
nlohmann::json Connection::receive(Task& task) {
  const auto fail = [&](const std::string& cause) {
    usable_ = false;
    return FileError(python_, cause + memoryCapNote());
  };
  const std::optional<std::string> line = process_.readLine(task);
  if (!line) {
    const std::string failure = process_.failure();
    throw fail("the runner " + (failure.empty() ? "ended too soon" : failure));
  }
  nlohmann::json message = nlohmann::json::parse(*line, nullptr, false);
  if (!message.is_object()) {
    throw fail("does not answer as the runner does, but with " + inQuotes(*line));
  }
  if (message.value("subject", "") == "python") throw fail(printable(message.value("error", "")));
  // Under a cap, Python's libraries fail in many ways that do not name it.
  if (message.contains("error")) message["error"] = message.value("error", "") + memoryCapNote();
  if (message.contains("done") || message.contains("error")) busy_ = false;
  if (message.value("fatal", false)) usable_ = false;
  return message;
}

}  // namespace quantscope
