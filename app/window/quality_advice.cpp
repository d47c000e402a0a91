#include "app/window/quality_advice.h"

#include "app/window/quality_meter.h"
#include "engine/runner/installation.h"
#include "widgets/common/wording.h"
#include "widgets/quality/wording.h"

namespace quantscope {
namespace {

QualityAdvice installationAdvice(const RunnerHost& host) {
  const QString& failure = host.installationFailure();
  const QString size = bytesText(kRunnerBytes).remove(".00");
  const QString offer =
      "Quantscope can run the model, to show what each setting does to its answers and to "
      "calibrate it. For that it needs its runner: PyTorch and transformers.\n\n"
      "They are downloaded once, with pip, and take about " +
      size +
      " in your data folder. If you have a Python with both, name it in QUANTSCOPE_PYTHON instead. "
      "Everything else works without them.";
  if (host.isInstalling())
    return {"Installing the runner…", "Show", "Installing the runner", offer};
  if (!failure.isEmpty()) {
    return {"The installation failed.", "Show", "The installation failed", failure, "Try again"};
  }
  return {{},
          "Measure the real quality…",
          "Measure the real quality",
          offer,
          "Install the runner (" + size + ')'};
}

QString nameOf(QualityMeter::Work work) {
  using enum QualityMeter::Work;
  switch (work) {
    case Calibration:
      return "the calibration";
    case Trial:
      return "the export";
    case Refinement:
      return "the refinement";
    case Publishing:
      return "the publication";
    case View:
      break;
  }
  return "this tab";
}

QString notesLink(const QualityReadings& readings) {
  const bool hasNotes = readings.current && !readings.current->notices.empty();
  return hasNotes ? countText(std::ssize(readings.current->notices), "note") : QString();
}

QString progressText(const QualityReadings& readings) {
  return readings.current ? quality_wording::briefText(readings.current->quality) : "Measuring…";
}

}  // namespace

QualityAdvice adviceOf(const QualityMeter& meter) {
  using enum QualityMeter::State;
  const QString& obstacle = meter.obstacle();
  switch (meter.state()) {
    case NotRunnable:
      if (meter.hasGraph() && !meter.host().isInstalled()) return installationAdvice(meter.host());
      if (meter.hasGraph()) return {{}, "Measure the output error…"};
      return {"Only the weights are measured.", "Why?", "Only the weights are measured", obstacle};
    case NeedsRunner:
      return installationAdvice(meter.host());
    case NeedsTrust:
      return {"It needs its own code.", "Decide…", "Run the code in this model's folder?",
              obstacle +
                  "\n\nThat code can do all that you can on this computer, so allow it only if you "
                  "trust its source. Your answer holds for this model, until you open one again.",
              "Run this model's code"};
    case NeedsInput: {
      const QString reads = toQString(meter.network()->reads);
      return {{},
              "Choose " + reads + " to measure on…",
              "Choose a folder of " + reads,
              "This " + toQString(meter.network()->kind) + " reads " + reads +
                  ". Both the original and the quantized model run on the files of a folder, and "
                  "their outputs are compared.",
              "Choose a folder…"};
    }
    case Failed:
      return {"Measuring failed.", "Try again", "Measuring failed", obstacle, "Try again"};
    case Paused: {
      const QString text =
          "Waiting for " + nameOf(meter.awaited().value_or(QualityMeter::Work::View)) + "…";
      return {text, {}, text};
    }
    case Waiting:
      return {{},
              "Measure",
              "This setting is not measured yet",
              meter.isLive() ? "" : "Live measuring is off.",
              "Measure"};
    case Starting:
      return {"Starting the runner…", {}, "Starting the runner…"};
    case Measuring:
    case Measured:
      break;
  }
  return {progressText(meter.readings()), notesLink(meter.readings()), "Measuring…",
          "The original model runs once. Later settings are compared with what it gave."};
}

}  // namespace quantscope
