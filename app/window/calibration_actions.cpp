#include "app/window/calibration_actions.h"

#include <QAction>
#include <QDateTime>
#include <QDir>
#include <QStandardPaths>
#include <utility>

#include "engine/io/input_file.h"
#include "engine/publish/names.h"
#include "engine/runner/runnable.h"
#include "engine/session/calibrate_request.h"
#include "widgets/common/controls.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

QDir calibrationFolder() {
  return QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) +
         "/quantscope/calibrations";
}

QString fileStemOf(const PreparedModel& model) {
  constexpr int kMostCharacters = 50;
  const QString name = toQString(model.catalogue().title).section('/', -1).left(kMostCharacters);
  return toQString(asFileName(name.toStdString()));
}

std::filesystem::path newCalibrationPath(const PreparedModel& model) {
  const QString stem =
      fileStemOf(model) + QDateTime::currentDateTime().toString("-yyyy-MM-dd-HHmmss");
  QString name = stem + ".safetensors";
  for (int copy = 2; calibrationFolder().exists(name); ++copy) {
    name = stem + '-' + QString::number(copy) + ".safetensors";
  }
  return toPath(calibrationFolder().filePath(name));
}

}  // namespace

CalibrationActions::CalibrationActions(Document& document, QualityMeter& meter, QWidget* window)
    : QObject(window),
      document_(document),
      meter_(meter),
      window_(window),
      calibrate_(add(
          "calibrate", "&Calibrate",
          "Run the model on text that it writes itself, to learn which weights matter",
          [this] { whenInputIsKnown([this] { readsText() ? calibrate({}) : chooseInput(); }); })),
      calibrateOn_(add("calibrateOn", "Calibrate on a &file…",
                       "Text, Markdown, or JSON Lines with chat messages",
                       [this] { whenInputIsKnown([this] { chooseInput(); }); })),
      open_(add("openCalibration", "&Open a calibration…", "One that was made earlier",
                [this] {
                  askForPath(*window_, "Open a calibration", calibrationFolder().path(),
                             QFileDialog::ExistingFile,
                             [this](const auto& file) { load(file, "loading the calibration"); });
                })),
      save_(add("saveCalibration", "&Save the calibration…", "A file that --calibration takes",
                [this] {
                  askWhereToSave("Save the calibration", "-calibration.safetensors",
                                 [this](const auto& path) { saveCopy(path); });
                })),
      saveImportance_(add("saveImportance", "Save the &importance for llama.cpp…",
                          "A file that llama-quantize takes as --imatrix", [this] {
                            askWhereToSave("Save the importance", "-imatrix.gguf",
                                           [this](const auto& path) { saveImportance(path); });
                          })) {
  connect(&calibrating_, &RequestTracker::progressed, this, &CalibrationActions::progressed);
  connect(&calibrating_, &RequestTracker::busyChanged, this, &CalibrationActions::busyChanged);
  connect(&calibrating_, &RequestTracker::failed, this, [this](const QString& message) {
    meter_.resumeAfter(QualityMeter::Work::Calibration);
    emit failed(message);
  });
  connect(&calibrating_, &RequestTracker::stopped, this, [this] {
    meter_.resumeAfter(QualityMeter::Work::Calibration);
    emit stopped();
    emit noticed("The calibration is stopped");
  });
  connect(&saving_, &RequestTracker::failed, this, &CalibrationActions::failed);
  connect(&document, &Document::opened, this, &CalibrationActions::stop);
  connect(&meter, &QualityMeter::changed, this, &CalibrationActions::enableActions);
  connect(&meter, &QualityMeter::changed, this, &CalibrationActions::followMeter,
          Qt::QueuedConnection);
  connect(&document, &Document::opened, this, [this] { next_ = {}; });
  enableActions();
}

QAction* CalibrationActions::add(const QString& name, const QString& text, const QString& toolTip,
                                 const std::function<void()>& run) {
  auto* action = new QAction(text, this);
  action->setObjectName(name);
  action->setToolTip(toolTip);
  connect(action, &QAction::triggered, this, run);
  actions_ << action;
  return action;
}

void CalibrationActions::enableActions() {
  const bool editable = document_.isEditable();
  const bool mayRun = editable && !isBusy() && meter_.state() != QualityMeter::State::NotRunnable;
  calibrate_->setEnabled(mayRun);
  calibrateOn_->setEnabled(mayRun && readsText());
  open_->setEnabled(editable);
  for (QAction* action : {save_, saveImportance_}) {
    action->setEnabled(!document_.preparation().calibration.empty());
  }
}

bool CalibrationActions::readsText() const {
  return !meter_.network() || meter_.network()->reads == "text";
}

bool CalibrationActions::isRunnerReady() {
  using enum QualityMeter::State;
  const bool ready = meter_.state() != NeedsRunner && meter_.state() != NeedsTrust;
  if (!ready) document_.showPage(Page::Quality);
  return ready;
}

/// A preprocessor does not tell: Whisper has one, and so do language models that also see. Opening
/// also shows whether the user must allow the folder's code.
void CalibrationActions::whenInputIsKnown(std::function<void()> next) {
  if (!isRunnerReady()) return emit stopped();
  const PreparedModel& model = *document_.results().model();
  if (meter_.network() || (!hasPreprocessor(model) && !hasOwnCode(model))) return next();
  next_ = std::move(next);
  meter_.measure();
}

void CalibrationActions::followMeter() {
  using enum QualityMeter::State;
  if (!next_) return;
  if (meter_.network()) return std::exchange(next_, {})();
  if (meter_.state() == Starting || meter_.state() == Paused) return;
  next_ = {};
  if (meter_.state() == NeedsTrust) document_.showPage(Page::Quality);
  emit stopped();
}

void CalibrationActions::chooseInput() {
  const QFileDialog* dialog =
      askForPath(*window_,
                 readsText() ? "Calibrate on a text"
                             : "Calibrate on a folder of " + toQString(meter_.network()->reads),
                 {}, readsText() ? QFileDialog::ExistingFile : QFileDialog::Directory,
                 [this](const std::filesystem::path& input) { calibrate(input); });
  connect(dialog, &QDialog::rejected, this, &CalibrationActions::stopped);
}

void CalibrationActions::calibrate(const std::filesystem::path& input) {
  if (std::error_code ignored; equivalent(input, meter_.input().path, ignored)) {
    return emit failed(fromPath(input) +
                       ": is what the quality is measured on, so calibrating on it would flatter "
                       "the figures; choose another");
  }
  const RequestInputs inputs = document_.inputs();
  calibrationFolder().mkpath(".");  // The request tells of a folder that cannot be written.
  meter_.pauseFor(QualityMeter::Work::Calibration);
  calibrating_.start(Queue::Network,
                     CalibrateRequest{inputs,
                                      {.path = input},
                                      {.path = newCalibrationPath(*inputs.model)},
                                      meter_.host().options()},
                     [this, id = inputs.model->opened().id()](const CalibrationResult& result) {
                       if (document_.results().model()->opened().id() == id) adopt(result);
                       meter_.resumeAfter(QualityMeter::Work::Calibration);
                     });
  enableActions();
}

void CalibrationActions::adopt(const CalibrationResult& result) {
  load(result.path, "calibrating");
  const QString summary = "Calibrated " + countText(result.tensors, "tensor") + " on " +
                          toQString(result.amount()) + '.';
  // Once it is loaded, since that takes older notices away.
  connect(
      &document_, &Document::preparationChanged, this,
      [this, summary, notices = asSentences(result.notices).join('\n'), path = result.path] {
        if (document_.preparation().calibration != path) return;
        emit document_.noticed((summary + '\n' + notices).trimmed());
      },
      Qt::SingleShotConnection);
}

void CalibrationActions::load(const std::filesystem::path& file, const QString& what) {
  Preparation preparation = document_.wantedPreparation();
  preparation.calibration = file;
  document_.setPreparation(preparation, what);
}

void CalibrationActions::askWhereToSave(const QString& title, const QString& suffix,
                                        const PathReceiver& receiver) {
  askForPath(*window_, title, fileStemOf(*document_.results().model()) + suffix,
             QFileDialog::AnyFile, receiver)
      ->setDefaultSuffix(suffix.section('.', -1));
}

void CalibrationActions::saveCopy(const std::filesystem::path& path) {
  saving_.add(
      Queue::Files,
      [inputs = document_.inputs(), path](Task& task) {
        constexpr std::int64_t kPiece = 1 << 22;
        const InputFile source(inputs.model->preparation.calibration);
        OutputFile copy = createOutput(inputs, {.path = path, .replace = true}, "calibration");
        writeText(copy, [&](const TextSink& sink) {
          for (std::int64_t at = 0; at < source.size(); at += kPiece) {
            sink(source.peek(at, kPiece));
            task.advance(0);
          }
        });
        return path;
      },
      [this](const std::filesystem::path& saved) {
        emit noticed("Saved " + fromPath(saved.filename()));
      });
}

void CalibrationActions::saveImportance(const std::filesystem::path& path) {
  saving_.add(
      Queue::Files,
      SaveImatrixRequest{
          document_.inputs(), document_.preparation().calibration, {.path = path, .replace = true}},
      [this, path](const std::vector<std::string>& notices) {
        emit noticed("Saved " + fromPath(path.filename()));
        if (!notices.empty()) emit document_.noticed(asSentences(notices).join('\n'));
      });
}

}  // namespace quantscope
