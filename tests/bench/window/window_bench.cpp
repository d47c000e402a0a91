// Times the real window on a model: its start, how soon it follows a change of setting, and the
// longest that its thread was kept from the user.
//
//   window-bench MODEL

#include <fmt/core.h>
#include <unistd.h>

#include <QApplication>
#include <QSettings>
#include <QTemporaryDir>
#include <ctime>
#include <fstream>

#include "app/window/document.h"
#include "app/window/main_window.h"
#include "tests/bench/timing.h"
#include "widgets/common/theme.h"

namespace quantscope {
namespace {

/// Loading the libraries counts too.
double secondsSinceProcessStart() {
  constexpr int kStartField = 22;
  std::ifstream status("/proc/self/stat");
  std::string field;
  for (int i = 0; i < kStartField; ++i) status >> field;
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) -
         std::stod(field) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

/// Notes when the window is painted, and the longest that any one event took.
class TimedApplication : public QApplication {
 public:
  using QApplication::QApplication;

  bool notify(QObject* receiver, QEvent* event) override {
    if (receiver->thread() != thread()) return QApplication::notify(receiver, event);
    const bool paints = event->type() == QEvent::Paint;
    bool handled = false;
    const double seconds = secondsFor([&] { handled = QApplication::notify(receiver, event); });
    longestStall = std::max(longestStall, seconds);
    painted = painted || paints;
    return handled;
  }

  /// Runs until `isDone`, and then until the window has been painted again.
  void waitUntilShown(const std::function<bool()>& isDone) {
    while (!isDone()) processEvents(QEventLoop::WaitForMoreEvents);
    painted = false;
    for (QWidget* window : topLevelWidgets()) window->update();
    while (!painted) processEvents(QEventLoop::WaitForMoreEvents);
  }

  double longestStall = 0;
  bool painted = false;
};

void run(TimedApplication& application, const char* path) {
  applyTheme(false);
  Document document;
  MainWindow window(document);
  QObject::connect(&document, &Document::failed, [](const QString& message) {
    fmt::print(stderr, "window-bench: {}\n", message.toStdString());
    std::_Exit(1);
  });
  document.open(path);
  window.resize(1520, 940);
  window.show();
  application.waitUntilShown([] { return true; });
  fmt::print("start to first paint: {:.2f} s\n", secondsSinceProcessStart());

  const ResultStore& results = document.results();
  const auto isComplete = [&] { return results.isComplete(); };
  application.longestStall = 0;
  application.waitUntilShown(isComplete);
  fmt::print("{}; longest stall while opening: {:.1f} ms\n", document.device()->name,
             1e3 * application.longestStall);

  application.longestStall = 0;
  std::vector<double> selected;
  std::vector<double> all;
  for (int bits = 2; bits <= 8; ++bits) {
    // Each setting is new, so none is remembered.
    const auto change = [&](int block) {
      document.setRecipe({parseScheme(fmt::format("int{}:b{}", bits, block))});
    };
    all.push_back(secondsFor([&] {
      change(64);
      application.waitUntilShown(isComplete);
    }));
    selected.push_back(secondsFor([&] {
      change(128);
      application.waitUntilShown([&] { return !results.isStale(*document.selection().tensor()); });
    }));
    application.waitUntilShown(isComplete);
  }
  fmt::print(
      "from a change to the repainted window: {:.1f} ms for the selected layer, {:.1f} ms for all; "
      "longest stall {:.1f} ms\n",
      1e3 * medianOf(selected), 1e3 * medianOf(all), 1e3 * application.longestStall);
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::runtime_error("give a model");
    const QTemporaryDir settings;
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings.path());
    quantscope::TimedApplication application(argc, argv);
    quantscope::run(application, argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "window-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
