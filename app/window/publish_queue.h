#pragma once

#include <QObject>
#include <optional>

#include "app/window/document.h"
#include "app/window/publish_choices.h"

namespace quantscope {

class ProgressStrip;
class QualityMeter;

/// Writes a publication behind all other work of the window, whatever page or model is in sight.
class PublishQueue : public QObject {
  Q_OBJECT

 public:
  /// The choices as they apply to a model, and what they would write.
  struct Outlook {
    PublishChoices settled;
    PublishPreview preview;
    QString obstacle;  ///< Why nothing can be written. The preview is then empty.
    QString runtimes;  ///< That are known to load this model in this format.
  };

  enum class Ending { None, Done, Stopped, Failed, NeedsConsent };

  PublishQueue(Document& document, QualityMeter& meter, QObject* parent);

  const PublishChoices& choices() const { return choices_; }
  void setChoices(const PublishChoices& choices);

  /// Only while it is watched does it keep the outlook up to date, which takes a prepared model.
  void setWatched(bool watched);

  /// While it runs, that of the run.
  const std::optional<Outlook>& outlook() const { return outlook_; }

  /// It takes a fresh outlook first. With `replace`, files that were published with other settings
  /// may go.
  void start(bool replace = false);
  void stop() { running_.stop(); }
  bool isBusy() const { return running_.isBusy(); }

  /// Whether `add` may be called, as it may while the open model is being published.
  bool takesMore() const { return isBusy() && runsForThisModel_; }

  /// The file is written after the others, with the settings that they have.
  void add(const QString& entry);

  /// What is being done for the file of this name, or nothing.
  QString activityOf(const QString& name) const;
  const QString& activity() const { return activity_; }
  Ending ending() const { return ending_; }
  const QString& message() const { return message_; }
  const QStringList& notes() const { return notes_; }

  /// A new one, with Stop and Resume.
  ProgressStrip* makeStrip();

 signals:
  void changed();
  void choicesReplaced();

  /// Why a file that was to be added is not.
  void refused(const QString& message);

 private:
  PublishRequest baseRequest() const;
  void restore();
  void look();
  void run(PublishRequest base);
  void finish(const PublishResult& result);
  void follow(const PublishEvent& event);
  void end(Ending ending, const QString& message);

  Document& document_;
  QualityMeter& meter_;
  PublishChoices choices_;
  bool watched_ = false;
  std::optional<Outlook> outlook_;

  std::optional<bool> awaitedStart_;  ///< Its `replace`, until the outlook has come.
  bool runsForThisModel_ = false;
  PublishRequest base_;  ///< Of the run, before the choices. It has no model otherwise.
  QStringList filesInWork_;
  QString activity_;
  QStringList activeNames_;
  Ending ending_ = Ending::None;
  QString message_;
  QStringList notes_;
  RequestTracker looking_{document_.scheduler()};
  RequestTracker adding_{document_.scheduler()};
  RequestTracker running_{document_.scheduler()};
};

}  // namespace quantscope
