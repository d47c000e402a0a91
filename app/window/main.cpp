#include <QApplication>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>

#include "app/window/document.h"
#include "app/window/main_window.h"
#include "app/window/preferences.h"
#include "app/window/stop_signals.h"
#include "engine/platform/out_of_memory.h"
#include "engine/text.h"
#include "kernels/platform/resources.h"
#include "widgets/common/theme.h"

namespace {

constexpr int kNoDisplay = 1;
constexpr int kBadUsage = 2;

constexpr auto kHelp = R"(Usage: quantscope [MODEL | PROJECT]

Opens a window in which to quantize a model, inspect the result and export it.
MODEL is a file, a shard index, a model folder or org/name on the Hugging Face
Hub, which is downloaded if you agree. PROJECT is a .quantscope file. Without
either, your last work comes back, or else a synthetic sample opens.
quantscope-cli does the same work without a display.

Options:
  -h, --help     Print this help
      --version  Print the version
)";

int fail(const std::string& message, int status) {
  std::fprintf(stderr, "quantscope: %s\n", quantscope::printable(message).c_str());
  return status;
}

/// Qt aborts where it cannot reach a display. This ends with advice instead.
void explainMissingDisplay(QtMsgType type, const QMessageLogContext&, const QString& message) {
  if (type != QtFatalMsg) {
    fail(message.toStdString(), 0);
    return;
  }
  std::_Exit(fail("cannot open a window. Without a display, use quantscope-cli.", kNoDisplay));
}

/// Under a cap on memory, Qt would wait for ever for a thread that it could not start.
void endWithoutThreads(QtMsgType, const QMessageLogContext&, const QString& message) {
  if (message.startsWith("QThread::start") && quantscope::isMemoryShort()) std::terminate();
  fail(message.toStdString(), 0);
}

/// Returns the signal that ended it, or 0. By then all work has stopped and cleaned up.
int showWindow(const std::optional<std::filesystem::path>& model) {
  const quantscope::StopSignals stopSignals;
  QObject::connect(&stopSignals, &quantscope::StopSignals::received, &QApplication::exit);
  quantscope::Document document;
  quantscope::MainWindow window(document);
  window.start(model);
  window.show();
  return QApplication::exec();
}

}  // namespace

int main(int argc, char** argv) {
  quantscope::endCleanlyWithoutMemory("quantscope");
  std::optional<std::filesystem::path> model;
  bool optionsEnded = false;
  for (int at = 1; at < argc; ++at) {
    const std::string argument = argv[at];
    if (optionsEnded || !argument.starts_with('-')) {
      if (model) return fail("give one model only. See --help.", kBadUsage);
      model = argument;
    } else if (argument == "--") {
      optionsEnded = true;
    } else if (argument == "-h" || argument == "--help") {
      std::fputs(kHelp, stdout);
      return 0;
    } else if (argument == "--version") {
      std::puts("quantscope " QUANTSCOPE_VERSION);
      return 0;
    } else {
      return fail("unknown option " + argument + ". See --help.", kBadUsage);
    }
  }

  int qtArgumentCount = 1;  // Qt must not take a model's name for one of its own options.
  qInstallMessageHandler(explainMissingDisplay);
  const QApplication application(qtArgumentCount, argv);
  qInstallMessageHandler(quantscope::memoryCap() ? endWithoutThreads : nullptr);
  QApplication::setApplicationName("Quantscope");
  QApplication::setApplicationVersion(QUANTSCOPE_VERSION);
  quantscope::applyTheme(
      quantscope::preferences::darkTheme().value_or(quantscope::isDesktopDark()));

  const int stopSignal = showWindow(model);
  if (stopSignal != 0) std::raise(stopSignal);  // So that the caller learns how it ended.
  return 0;
}
