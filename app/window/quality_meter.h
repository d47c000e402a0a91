#pragma once

#include <QObject>
#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <set>

#include "app/window/document.h"
#include "app/window/runner_host.h"
#include "widgets/quality/readings.h"

namespace quantscope {

/// Runs the document's model after each change of setting: the current one first, and then A. It
/// remembers the latest figures, so that going back to a setting costs nothing.
class QualityMeter : public QObject {
  Q_OBJECT

 public:
  enum class State {
    NotRunnable,
    NeedsRunner,
    NeedsTrust,  ///< It needs the code in its folder, which is not allowed yet.
    NeedsInput,  ///< The model reads pictures or sound, of which none are built in.
    Failed,
    Paused,
    Waiting,  ///< For the analysis to go on or, where measuring is not live, for the user.
    Starting,
    Measuring,
    Measured  ///< The current setting is. A may still be running.
  };

  /// Work that goes first. Calibration, Trial and Publishing have runners of their own, which need
  /// the memory.
  enum class Work { Calibration, Trial, Refinement, Publishing, View };

  QualityMeter(Document& document, QObject* parent);

  State state() const;

  /// Whether nothing but time, or a call of `measure`, stands between the setting and its figure.
  bool mayMeasure() const;

  /// An ONNX model is NotRunnable here, and has the GraphPanel.
  bool hasGraph() const;

  /// The message of NotRunnable, NeedsTrust and Failed.
  const QString& obstacle() const { return unfit_.isEmpty() ? failure_ : unfit_; }
  QualityReadings readings() const;
  bool isBusy() const { return running_.isBusy(); }

  /// Whether the figures are complete and nothing is awaited, so that others may use the runner.
  bool isAtRest() const { return state() == State::Measured && !isBusy() && !awaited(); }

  /// Known once the runner has opened the model.
  const std::optional<NetworkInfo>& network() const { return network_; }
  RunnerHost& host() { return host_; }
  const RunnerHost& host() const { return host_; }

  bool isLive() const { return live_; }
  void setLive(bool live);

  const ScoredInput& input() const { return input_; }
  void setInput(const ScoredInput& input);

  /// The figures of plain rounding under this target, calibration and input, the latest first.
  std::vector<SavedFigure> figures() const;
  const Quality* plainQualityOf(const Recipe& recipe) const;

  /// Takes what a project holds. Such a figure shows at once, and is measured again for its damage.
  void recall(const ScoredInput& input, std::vector<SavedFigure> figures);

  /// Measures the current setting, even after a failure or where measuring is not live.
  void measure();
  void trustCode();

  void pauseFor(Work work);
  void resumeAfter(Work work);

  /// Pauses whenever the tracker is busy.
  void giveWayTo(const RequestTracker& tracker, Work work);

  /// What it is paused for, if it is.
  std::optional<Work> awaited() const;

 signals:
  void changed();
  void failed(const QString& message);

  /// That message holds no longer.
  void recovered(const QString& message);

 private:
  /// What decides the weights of one model.
  struct Variant {
    Recipe recipe;
    RefinedPointer refined;
    bool operator==(const Variant&) const = default;
  };
  struct Remembered {
    Variant variant;
    Evaluation evaluation;
  };

  void followDocument();
  void followModel(const ModelPointer& model);
  void forgetFigures();
  void forgetFailure();
  void fail(const QString& message);

  bool lacksInput() const;
  bool mayRun() const;
  std::optional<Variant> pinnedVariant() const;
  const Evaluation* remembered(const Variant& variant) const;
  const Evaluation* recalled(const Variant& variant) const;
  std::optional<Variant> nextVariant() const;
  void advance();
  void openNetwork();
  void evaluate(const Variant& variant);
  void show(const Variant& variant, const Evaluation& evaluation);
  void remember(const Variant& variant, Evaluation evaluation);

  Document& document_;
  RunnerHost host_;
  ScoredInput input_;
  bool live_;
  std::set<Work> awaited_;

  ModelPointer model_;  ///< Unaligned, and so the same for every recipe.
  Variant variant_;
  DeviceChoice device_ = DeviceChoice::Auto;
  bool isAsked_ = false;  ///< Whether the user has asked for this setting's figure.
  std::optional<NetworkInfo> network_;
  QString unfit_;
  QString failure_;
  /// The latest request sets it, since the scheduler passes on only a failure's message.
  std::shared_ptr<std::atomic_bool> lacksTrust_;

  std::list<Remembered> remembered_;  ///< The latest first.
  std::vector<SavedFigure> recalled_;
  std::optional<Evaluation> shown_;
  std::optional<Variant> shownVariant_;    ///< Nothing if `shown_` is of another model or input.
  std::optional<Variant> runningVariant_;  ///< Nothing while the network is being opened.
  RequestTracker running_{document_.scheduler()};
};

}  // namespace quantscope
