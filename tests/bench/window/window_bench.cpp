// Times the real window on a model: its start, how soon it follows a change of setting, and the
// longest that its thread was kept from the user.
//
//   window-bench MODEL [--brief]
//
// With --brief it times only the changes of setting, and visits no other tab.

#include <fmt/core.h>
#include <unistd.h>

#include <QApplication>
#include <QSettings>
#include <QTableView>
#include <QTemporaryDir>
#include <QTimer>
#include <ctime>
#include <fstream>
#include <functional>
#include <utility>

#include "app/window/document.h"
#include "app/window/main_window.h"
#include "engine/targets/gguf/presets.h"
#include "tests/bench/timing.h"
#include "widgets/common/theme.h"
#include "widgets/inspector/inspector.h"
#include "widgets/layers/layer_columns.h"

namespace quantscope {
namespace {

double secondsOn(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double now() { return secondsOn(CLOCK_BOOTTIME); }

/// Before its libraries were loaded.
double startOfProcess() {
  constexpr int kStartField = 22;
  std::ifstream status("/proc/self/stat");
  std::string field;
  for (int i = 0; i < kStartField; ++i) status >> field;
  return std::stod(field) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

/// The longest of some events. On a loaded machine only the thread's own time says much.
struct Stall {
  void include(const std::function<void()>& event) {
    const double used = secondsOn(CLOCK_THREAD_CPUTIME_ID);
    seconds = std::max(seconds, secondsFor(event));
    busy = std::max(busy, secondsOn(CLOCK_THREAD_CPUTIME_ID) - used);
  }

  double seconds = 0;
  double busy = 0;
};

/// Notes when frames end, and the longest that any one event took.
class TimedApplication : public QApplication {
 public:
  using QApplication::QApplication;

  bool notify(QObject* receiver, QEvent* event) override {
    if (receiver->thread() != thread()) return QApplication::notify(receiver, event);
    if (event->type() == QEvent::Paint && receiver->isWidgetType()) {
      painted_ = true;
      paintedDetail_ |= detail && detail->isAncestorOf(static_cast<QWidget*>(receiver));
      paintedTable_ |= receiver == table;
    }
    if (handling_) return QApplication::notify(receiver, event);
    handling_ = true;
    bool handled = false;
    stall.include([&] { handled = QApplication::notify(receiver, event); });
    handling_ = false;
    if (std::exchange(painted_, false)) lastFrame = now();
    if (std::exchange(paintedDetail_, false)) lastDetailFrame = now();
    if (std::exchange(paintedTable_, false)) tableFrames.push_back(now());
    return handled;
  }

  /// Runs until `isDone`, and then until nothing more is painted.
  void settle(const std::function<bool()>& isDone) {
    constexpr double kQuietSeconds = 0.15;
    QTimer waker;
    waker.start(50);
    while (!isDone()) processEvents(QEventLoop::WaitForMoreEvents);
    const double done = now();
    while (now() < std::max(done, lastFrame) + kQuietSeconds) {
      processEvents(QEventLoop::WaitForMoreEvents);
    }
  }

  const QWidget* detail = nullptr;  ///< What shows the selected layer.
  const QWidget* table = nullptr;
  std::vector<double> tableFrames;
  double lastFrame = 0;
  double lastDetailFrame = 0;
  Stall stall;

 private:
  bool handling_ = false;
  bool painted_ = false;
  bool paintedDetail_ = false;
  bool paintedTable_ = false;
};

class WindowBench {
 public:
  explicit WindowBench(TimedApplication& application) : application_(application) {
    application.detail = window_.findChild<Inspector*>();
    application.table = window_.findChild<QTableView*>("layers")->viewport();
    QObject::connect(&document_.results(), &ResultStore::estimated, [this] { estimated_ = now(); });
    QObject::connect(&document_.results(), &ResultStore::completed, [this] { completed_ = now(); });
    QObject::connect(&document_, &Document::failed, [](const QString& message) {
      fmt::print(stderr, "window-bench: {}\n", message.toStdString());
      std::_Exit(1);
    });
  }

  void open(const char* path) {
    document_.open(path);
    window_.resize(1520, 940);
    window_.show();
    while (application_.lastFrame == 0) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    fmt::print("start to first paint: {:.2f} s\n", application_.lastFrame - startOfProcess());
    follow([] {});
    fmt::print("computing on {}\n", document_.device()->name);
    printStall("opening");
  }

  void changeSettings() {
    std::vector<double> selected;
    std::vector<double> all;
    std::vector<double> busy;
    for (int bits = 2; bits <= 8; ++bits) {
      for (const int block : {64, 128}) {  // Each setting is new, so none is remembered.
        const Recipe recipe{parseScheme(fmt::format("int{}:b{}", bits, block))};
        const double start = now();
        const double used = secondsOn(CLOCK_THREAD_CPUTIME_ID);
        follow([&] { document_.setRecipe(recipe); });
        selected.push_back(application_.lastDetailFrame - start);
        all.push_back(application_.lastFrame - start);
        busy.push_back(secondsOn(CLOCK_THREAD_CPUTIME_ID) - used);
      }
    }
    fmt::print(
        "from a change to its last paint: {:.1f} ms for the selected layer, {:.1f} ms for all; "
        "GUI thread busy for {:.1f} ms\n",
        1e3 * medianOf(selected), 1e3 * medianOf(all), 1e3 * medianOf(busy));
    printStall("those changes");
  }

  /// Changes after the first find some of their tensors remembered.
  void changePresets() {
    if (!targetNamed("gguf")->modelRefusal(document_.results().model()->catalogue()).empty())
      return;
    follow([&] { document_.setPreparation({"gguf"}, "target", Recipe{parseScheme("q4_0")}); });
    for (const char* preset : {"Q4_K_M", "Q3_K_S", "Q5_K_S"}) {
      const Recipe recipe = presetRecipe(preset, *document_.results().model());
      const double start = now();
      follow([&] { document_.setRecipe(recipe); });
      const auto stage = [&](double known) {
        const auto painted = std::ranges::lower_bound(application_.tableFrames, known);
        if (known < start || painted == application_.tableFrames.end()) return std::string("none");
        return fmt::format("known after {:.1f} ms and painted after {:.1f} ms",
                           1e3 * (known - start), 1e3 * (*painted - start));
      };
      fmt::print("change to {}: estimate {}; exact figures {}; last paint after {:.1f} ms\n",
                 preset, stage(estimated_), stage(completed_),
                 1e3 * (application_.lastFrame - start));
    }
    printStall("those presets");
    follow([&] { document_.setPreparation({}, "target", Recipe{parseScheme("int4")}); });
  }

  void useViews() {
    const auto time = [&](const char* what, const std::function<void()>& act) {
      follow(act);
      printStall(what);
    };
    const auto change = [&] {
      const bool first = document_.recipe().defaultScheme == parseScheme("int3:b64");
      document_.setRecipe({parseScheme(first ? "int5:b64" : "int3:b64")});
    };
    auto* table = window_.findChild<QTableView*>("layers");
    time("sorting by SQNR", [&] { table->sortByColumn(columnOf("sqnr_db"), Qt::AscendingOrder); });
    time("pinning", [&] { document_.pin(); });
    time("a change, sorted and pinned", change);
    for (const auto& [page, title] : {std::pair(Page::Explore, "Explore"),
                                      {Page::Findings, "Findings"},
                                      {Page::Sweep, "Sweep"},
                                      {Page::Rules, "Rules"},
                                      {Page::Budget, "Budget"},
                                      {Page::KvCache, "KV cache"}}) {
      document_.showPage(Page::Layers);
      time(title, [this, shown = page] { document_.showPage(shown); });
      time("a change there", change);
    }
  }

 private:
  void printStall(const char* what) {
    const Stall stall = std::exchange(application_.stall, {});
    fmt::print("longest stall, {}: {:.1f} ms, {:.1f} ms of CPU time\n", what, 1e3 * stall.seconds,
               1e3 * stall.busy);
  }

  /// Does `act`, and waits for all that follows from it.
  void follow(const std::function<void()>& act) {
    application_.stall.include(act);
    application_.settle([this] {
      if (!document_.scheduler().isIdle()) return false;
      QCoreApplication::sendPostedEvents();  // A result may lead to another request.
      return document_.results().isComplete() && document_.scheduler().isIdle();
    });
  }

  TimedApplication& application_;
  Document document_;
  MainWindow window_{document_};
  double estimated_ = 0;
  double completed_ = 0;
};

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  try {
    const bool isBrief = argc == 3 && argv[2] == std::string_view("--brief");
    if (argc != 2 && !isBrief) throw std::runtime_error("usage: MODEL [--brief]");
    const QTemporaryDir settings;
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings.path());
    quantscope::TimedApplication application(argc, argv);
    quantscope::applyTheme(false);
    quantscope::WindowBench bench(application);
    bench.open(argv[1]);
    bench.changeSettings();
    bench.changePresets();
    if (!isBrief) bench.useViews();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "window-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
