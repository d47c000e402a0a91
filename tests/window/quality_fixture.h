#pragma once

#include <QElapsedTimer>
#include <QLabel>
#include <QTimer>
#include <algorithm>

#include "app/window/quality_meter.h"
#include "engine/text.h"
#include "tests/engine/calibration/calibration_files.h"
#include "tests/engine/targets/gguf/decoder_folder.h"
#include "tests/support/files.h"
#include "tests/support/variable.h"
#include "tests/window/explore_fixture.h"
#include "widgets/common/banner.h"
#include "widgets/quality/quality_readout.h"
#include "widgets/quality/token_view.h"

namespace quantscope::test {

/// Drives what needs a runner. Its Python is given by a test, or by the class below.
class MeasuringTest : public ExploreTest {
 protected:
  using ExploreTest::ExploreTest;
  using State = QualityMeter::State;

  void waitFor(State state) {
    waitUntil([&] {
      if (meter().state() == State::Failed && state != State::Failed) {
        throw std::runtime_error(meter().obstacle().toStdString());
      }
      return meter().state() == state;
    });
    QApplication::processEvents();
  }

  /// Waits for the whole figure of the current setting, and for A's.
  double measured() {
    waitFor(State::Measured);
    waitUntil([&] { return !meter().isBusy(); });
    settle();
    return header().value().toDouble();
  }

  /// For a real model. It sleeps in the event loop as the program does, where QTest would poll
  /// every 10 ms, and throws at a failure.
  void runUntil(const std::function<bool()>& condition) {
    QElapsedTimer patience;
    patience.start();
    QTimer heartbeat;
    heartbeat.start(100);
    const auto& banner = find<Banner>();
    while (!condition()) {
      if (banner.isVisible() && banner.property("look") == "banner") {
        throw std::runtime_error(banner.message().toStdString());
      }
      if (patience.hasExpired(1'800'000)) throw std::runtime_error("the window never got there");
      QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    }
  }

  /// Quick requests that follow each other can pass for a quiet moment, but not for a long one.
  void rest() {
    do {
      runUntil([&] { return document_.scheduler().isIdle(); });
    } while (QTest::qWaitFor([&] { return !document_.scheduler().isIdle(); }, 100));
  }

  TokenView& shownTokens() {
    showPage("Quality");
    auto& tokens = find<TokenView>();
    waitUntil([&] { return tokens.isVisible() && !tokens.isStale() && tokens.tokenCount() > 0; });
    return tokens;
  }

  void chooseInMenu(const QString& entry) {
    openMenu("Quality");
    clickEntry(entry);
  }

  QualityMeter& meter() const { return find<QualityMeter>(); }
  QualityReadout& header() const { return find<QualityReadout>(); }
};

/// With tests/data/stand_in_runner.py, whose figure is the relative squared error of kMatrix.
class StandInTest : public MeasuringTest {
 protected:
  using MeasuringTest::MeasuringTest;

  static constexpr auto kMatrix = "model.layers.0.mlp.up_proj.weight";

  void openDecoder(const DecoderFolder& decoder = DecoderFolder::llama(2)) {
    create_directory(model());
    decoder.save(model());
    open(model());
  }

  /// In it kMatrix matters a hundred times as much as any other.
  void openCalibration() {
    std::vector<MemoryTensor> entries;
    for (const auto& [name, shape] : DecoderFolder::llama(2).shapes) {
      if (shape.size() != 2) continue;
      const std::int64_t inputs = shape.back();
      entries.push_back(floats(name + ".in_sum2", {1, inputs}, std::vector(inputs, 1.0F)));
      entries.push_back(floats(name + ".counts", {1, 1}, {1}));
      entries.push_back(floats(name + ".fisher", {1, inputs},
                               std::vector(inputs, name == kMatrix ? 1e-2F : 1e-4F)));
    }
    writeFile(folder_ / "calibration.safetensors",
              asSafetensors(entries, R"("quantscope.calibration":"1","figure":"kl","tokens":"1")"));
    chooseInMenu("Open a calibration");
    giveFile(folder_ / "calibration.safetensors");
    settle();
    ASSERT_TRUE(results().totals()->predictedKl) << qPrintable(find<Banner>().message());
  }

  double errorOfMatrix() const {
    const Statistics& matrix = statistics(results().model()->find(kMatrix).value());
    return matrix.errorSquares / matrix.weightSquares;
  }

  void steer(const char* file, const std::string& content = {}) const {
    writeFile(folder_ / file, content);
  }
  void letGo() const { remove(folder_ / "hold"); }

  std::ptrdiff_t countOf(std::string_view request) const {
    const std::string log = exists(folder_ / "log") ? readFile(folder_ / "log") : "";
    return std::ranges::count(partsOf(log, "\n"), request);
  }

  std::filesystem::path model() const { return folder_ / "model"; }

  const TemporaryFolder folder_;
  const Variable cache_{"XDG_CACHE_HOME", folder_ / "cache"};
  const Variable steering_{"STAND_IN_FOLDER", folder_.path()};
  const Variable python_{"QUANTSCOPE_PYTHON", dataPath("stand_in_runner.py")};
};

}  // namespace quantscope::test
