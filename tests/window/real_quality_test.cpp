// Measures, calibrates, plans and refines a real language model in the window, as on a machine with
// a GPU:
//   QUANTSCOPE_QUALITY_MODEL  the model; without it the test is skipped
//   QUANTSCOPE_PYTHON         as for the program
//   QUANTSCOPE_REQUIRE_GPU    fail unless the engine and the runner compute on a GPU
//   QUANTSCOPE_SCREENSHOTS    a folder for a picture of each step
//   QUANTSCOPE_QUALITY_TOKENS how many to score, if not the usual 2,048
//   QUANTSCOPE_QUALITY_CALIBRATION  one of the model; for the test that only refines

#include <QDir>
#include <QElapsedTimer>
#include <QPlainTextEdit>
#include <QSlider>
#include <algorithm>
#include <iostream>

#include "tests/window/quality_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/layers/layer_model.h"

namespace quantscope::test {
namespace {

/// Notes when the header is first painted with a fresh figure, and with a complete one.
class PaintClock : public QObject {
 public:
  PaintClock(QualityReadout& header, const QualityMeter& meter) : meter_(meter) {
    header.installEventFilter(this);
    clock_.start();
  }

  bool eventFilter(QObject*, QEvent* event) override {
    const QualityReadings readings = meter_.readings();
    if (event->type() != QEvent::Paint || !readings.current || readings.stale) return false;
    // The frame is whole only when the event loop goes on.
    const auto note = [this, complete = readings.current->isComplete()] {
      if (!quick) quick = clock_.elapsed();
      if (!whole && complete) whole = clock_.elapsed();
    };
    QMetaObject::invokeMethod(this, note, Qt::QueuedConnection);
    return false;
  }

  std::optional<qint64> quick;
  std::optional<qint64> whole;

 private:
  const QualityMeter& meter_;
  QElapsedTimer clock_;
};

class RealQuality : public MeasuringTest {
 protected:
  static void say(const QString& line) { std::cout << qPrintable(line) << '\n' << std::flush; }

  void followTokenCount() {
    const int tokens = qEnvironmentVariableIntValue("QUANTSCOPE_QUALITY_TOKENS");
    if (tokens > 0) meter().setInput({.tokens = tokens});
  }

  double timed(const std::function<void()>& change) {
    PaintClock clock(header(), meter());
    change();
    runUntil([&] { return clock.whole.has_value(); });
    rest();
    say(QString("%1: KL %2 %3, %4; first painted after %5 ms, whole after %6 ms")
            .arg(toQString(shortName(document_.recipe().defaultScheme)), header().value(),
                 header().detail(), header().verdict())
            .arg(*clock.quick)
            .arg(*clock.whole));
    times_.push_back(*clock.whole);
    return header().value().toDouble();
  }

  void save(const QString& name) {
    const QString folder = qEnvironmentVariable("QUANTSCOPE_SCREENSHOTS");
    if (folder.isEmpty()) return;
    ASSERT_TRUE(QDir().mkpath(folder));
    for (const bool dark : {true, false}) {
      applyTheme(dark);
      QTest::qWait(300);
      EXPECT_TRUE(window_.grab().save(QDir(folder).filePath(name + (dark ? "-dark.png" : ".png"))));
    }
  }

  void followTheSlider(double fourBits) {
    times_.clear();
    double before = fourBits;
    const int steps = meter().network()->device == "CPU" ? 1 : 2;
    for (int step = 0; step < steps; ++step) {
      const double now = timed([&] { QTest::keyClick(&find("blockSlider"), Qt::Key_Right); });
      EXPECT_NE(now, before);
      before = now;
    }
    for (const char* bits : steps == 1 ? std::vector{"5"} : std::vector{"2", "3", "5", "6", "8"}) {
      const double now = timed([&] { choose(find("bits"), bits); });
      EXPECT_EQ(now > before, bits == std::string_view("2")) << bits;
      before = now;
    }
    std::ranges::sort(times_);
    say(QString("From a change of setting to the painted KL: median %1 ms, from %2 to %3 ms")
            .arg(times_[times_.size() / 2])
            .arg(times_.front())
            .arg(times_.back()));
  }

  void compareAndAsk() {
    click(find("pin"));
    const QString pinned = header().value();
    timed([&] { type(find("schemeText"), "int4"); });
    EXPECT_THAT(header().detail(), Says("A " + pinned));
    save("header");

    TokenView& tokens = shownTokens();
    type(find("prompt"), "Why is the sky blue? Answer in two sentences.");
    rest();
    EXPECT_FALSE(find<QPlainTextEdit>("quantizedAnswer").toPlainText().isEmpty());
    save("quality");
    QTest::keyClick(&tokens, Qt::Key_N);
    say("The worst token, " + find("predictions").accessibleDescription());
    save("quality-worst");
    click(find("pin"));
  }

  void calibrateAndShowShares() {
    showPage("Layers");
    QElapsedTimer clock;
    clock.start();
    click(find("calibrate"));
    save("calibrating");
    runUntil([&] { return !document_.preparation().calibration.empty(); });
    say(find<Banner>().message() + QString(" It took %1 ms.").arg(clock.elapsed()));
    click(find("dismiss"));
    rest();
    say(QString("Predicted KL %1, measured %2")
            .arg(numberText(results().totals()->predictedKl.value()), header().value()));
    clickHeader(columnOf("predicted_kl"));
    clickHeader(columnOf("predicted_kl"));
    clickRow(0);
    say("The largest share: " + cell(0, columnOf("name")) + ", " +
        cell(0, columnOf("predicted_kl")));
    EXPECT_THAT(cell(0, columnOf("predicted_kl")), Says("%"));
    save("shares");
    clickRow(1);
    for (const char* page : {"Explore", "Findings", "Sweep"}) {
      showPage(page);
      rest();
      save(QString(page).toLower());
    }
  }

  void plan() {
    const TemporaryFolder folder;
    const Variable cache("XDG_CACHE_HOME", folder.path());
    pickItem(find("target"), "gguf");
    showPage("Budget");
    runUntil([&] { return find("budgetSlider").isEnabled(); });
    rest();
    type(find("budgetSize"), "5.5 bits");
    runUntil([&] { return find("contestants").isVisible(); });
    rest();
    const QStringList names = label("contestants").split('\n');
    const QStringList figures = label("contestFigures").split('\n');
    for (int row = 0; row < names.size(); ++row) say(names[row] + ": " + figures[row]);
    EXPECT_LT(figures.front().section(' ', 0, 0).toDouble(), measured());  // It is refined.
    save("budget");
  }

  void refine() {
    const TemporaryFolder folder;
    const Variable cache("XDG_CACHE_HOME", folder.path());  // Only now, as models are found there.
    showPage("Layers");
    const double plain = measured();
    QElapsedTimer clock;
    clock.start();
    click(find("refine"));
    save("refining");
    runUntil([&] { return find("refine").isEnabled(); });
    say(find<Banner>().message() + QString(" It took %1 ms.").arg(clock.elapsed()));
    rest();
    EXPECT_LT(measured(), plain);
    EXPECT_THAT(label("refinedSummary"), Says(header().value()));
    click(find("dismiss"));
    clickRow(3);
    rest();
    save("refined");
  }

  std::vector<qint64> times_;
};

TEST_F(RealQuality, FollowsTheSliderCalibratesAndPlans) {
  const QString model = qEnvironmentVariable("QUANTSCOPE_QUALITY_MODEL");
  if (model.isEmpty()) GTEST_SKIP() << "QUANTSCOPE_QUALITY_MODEL is not set";
  ASSERT_TRUE(realPython()) << "QUANTSCOPE_PYTHON is not set";
  const Variable python("QUANTSCOPE_PYTHON", realPython());
  followTokenCount();
  const double fourBits = timed([&] { document_.open(toPath(model)); });
  say(label("deviceLabel") + "; the runner on " + toQString(meter().network()->device));
  if (qEnvironmentVariableIsSet("QUANTSCOPE_REQUIRE_GPU")) {
    ASSERT_EQ(document_.device()->backend, "cuda");
    ASSERT_NE(meter().network()->device, "CPU");
  }
  followTheSlider(fourBits);
  compareAndAsk();
  calibrateAndShowShares();
  plan();
  refine();
}

TEST_F(RealQuality, RefinesWithAGivenCalibration) {
  const QString model = qEnvironmentVariable("QUANTSCOPE_QUALITY_MODEL");
  const QString calibration = qEnvironmentVariable("QUANTSCOPE_QUALITY_CALIBRATION");
  if (model.isEmpty() || calibration.isEmpty() || !realPython()) {
    GTEST_SKIP() << "it needs a model, its calibration and QUANTSCOPE_PYTHON";
  }
  const Variable python("QUANTSCOPE_PYTHON", realPython());
  followTokenCount();
  open(toPath(model));
  chooseInMenu("Open a calibration");
  giveFile(toPath(calibration));
  rest();
  refine();
}

}  // namespace
}  // namespace quantscope::test
