#include "app/window/publish_queue.h"

#include <algorithm>

#include "app/window/quality_meter.h"
#include "engine/analysis/alignment.h"
#include "engine/export/offers.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kPublishState = "publish";

struct PublishOutcome {
  PublishResult result;
  QString conflict;  ///< What PublishedOtherwise has said.
};

}  // namespace

PublishQueue::PublishQueue(Document& document, QualityMeter& meter, QObject* parent)
    : QObject(parent), document_(document), meter_(meter) {
  connect(&document.pageStates(), &PageStates::replaced, this, &PublishQueue::restore);
  connect(&document, &Document::preparationChanged, this, &PublishQueue::look);
  connect(&document, &Document::deviceChanged, this, &PublishQueue::look);
  connect(&document, &Document::opened, this, &PublishQueue::look);
  connect(&meter.host(), &RunnerHost::changed, this, &PublishQueue::look);
  connect(&running_, &RequestTracker::stopped, this, [this] {
    if (!runsForThisModel_) return end(Ending::None, {});
    end(Ending::Stopped, "Stopped. What is finished stays, and Resume goes on from there.");
  });
  connect(&running_, &RequestTracker::failed, this,
          [this](const QString& message) { end(Ending::Failed, message); });
  connect(&adding_, &RequestTracker::failed, this, &PublishQueue::refused);
  connect(&looking_, &RequestTracker::failed, this, [this](const QString& message) {
    awaitedStart_.reset();
    outlook_ = Outlook{.settled = choices_, .obstacle = message};
    emit changed();
  });
}

void PublishQueue::restore() {
  choices_ = PublishChoices::from(document_.pageStates().choicesOf(kPublishState));
  awaitedStart_.reset();
  adding_.drop();
  runsForThisModel_ = false;
  if (!isBusy()) {
    outlook_.reset();
    notes_.clear();
    ending_ = choices_.unfinished ? Ending::Stopped : Ending::None;
    message_ = choices_.unfinished ? "This was left unfinished. Resume goes on from there." : "";
  }
  look();
  emit choicesReplaced();
  emit changed();
}

void PublishQueue::setChoices(const PublishChoices& choices) {
  if (choices.json() == choices_.json()) return;
  choices_ = choices;
  document_.pageStates().setChoicesOf(kPublishState, choices_.json());
  if (ending_ != Ending::Stopped) {
    ending_ = Ending::None;
    message_.clear();
  }
  look();
  emit changed();
}

void PublishQueue::setWatched(bool watched) {
  watched_ = watched;
  look();
}

PublishRequest PublishQueue::baseRequest() const {
  PublishRequest request{unaligned(document_.results().model()), document_.preparation()};
  request.preparation.activations.clear();  // They change no weight.
  request.input = meter_.input();
  request.runner = meter_.host().options();
  if (choices_.refines && meter_.host().isInstalled()) request.effort = document_.effort();
  return request;
}

void PublishQueue::look() {
  if (isBusy() || !(watched_ || awaitedStart_) || !document_.results().model()) return;
  PublishRequest request = baseRequest();
  const ModelPointer prepared = outlook_ ? outlook_->preview.model : nullptr;
  looking_.start(
      Queue::Files,
      [request, prepared, runtimes = outlook_ ? outlook_->runtimes : QString(), choices = choices_,
       device = document_.device().value_or(DeviceInfo())](Task& task) mutable {
        Outlook outlook{choices.settledFor(request.model, task)};
        if (prepared && !request.model->fixed && &prepared->opened() == &request.model->opened()) {
          request.model = prepared;
        }
        try {
          outlook.preview = outlook.settled.appliedTo(request).preview(device, task);
          const ModelPointer& model = outlook.preview.model;
          const Target& format = *targetNamed(outlook.settled.target.toStdString());
          const ModelPointer opened = model->source ? model->source : model;
          outlook.runtimes =
              model == prepared ? runtimes : toQString(runtimesOfUsualSize(opened, format, task));
        } catch (const FileError& error) {
          outlook.obstacle = QString::fromUtf8(error.what());
        } catch (const std::invalid_argument& error) {
          outlook.obstacle = QString::fromUtf8(error.what());
        }
        return outlook;
      },
      [this](Outlook outlook) {
        outlook_ = std::move(outlook);
        const std::optional<bool> replace = std::exchange(awaitedStart_, {});
        if (!replace || outlook_->preview.files.empty()) return emit changed();
        PublishRequest base = baseRequest();
        base.model = outlook_->preview.model;
        base.replace = *replace;
        runsForThisModel_ = true;
        notes_.clear();
        run(std::move(base));
      });
}

void PublishQueue::start(bool replace) {
  if (isBusy()) return;
  awaitedStart_ = replace;
  look();
}

void PublishQueue::add(const QString& entry) {
  adding_.add(
      Queue::Files,
      [request = base_, choices = outlook_->settled, entry,
       device = document_.device().value_or(DeviceInfo())](Task& task) mutable {
        if (!choices.files.contains(entry)) choices.files << entry;
        return choices.appliedTo(request).preview(device, task).files.back();
      },
      [this, entry](const PublishPreview::File& file) {
        if (!outlook_ || outlook_->settled.files.contains(entry)) return;
        outlook_->settled.files << entry;
        outlook_->preview.files.push_back(file);
        choices_.files = outlook_->settled.files;
        document_.pageStates().setChoicesOf(kPublishState, choices_.json());
        look();  // If the run has just ended.
        emit changed();
      });
}

void PublishQueue::run(PublishRequest base) {
  base_ = std::move(base);
  const PublishRequest request = outlook_->settled.appliedTo(base_);
  filesInWork_ = outlook_->settled.files;
  if (runsForThisModel_) {
    choices_.target = outlook_->settled.target;
    choices_.files = outlook_->settled.files;
    choices_.parentFolder = outlook_->settled.parentFolder;  // Another sitting may begin elsewhere.
    choices_.unfinished = true;
    document_.pageStates().setChoicesOf(kPublishState, choices_.json());
  }
  ending_ = Ending::None;
  message_.clear();
  looking_.drop();
  meter_.pauseFor(QualityMeter::Work::Publishing);
  running_.startWithPartials<PublishEvent>(
      Queue::Publishing,
      [request](Quantizer& quantizer, Task& task, const PublishRequest::Sink& sink) {
        try {
          return PublishOutcome{request(quantizer, task, sink)};
        } catch (const PublishedOtherwise& error) {
          return PublishOutcome{.conflict = QString::fromUtf8(error.what()).section(';', 0, -2)};
        }
      },
      [this](const PublishOutcome& outcome) {
        if (outcome.conflict.isEmpty()) return finish(outcome.result);
        // Consent would apply to the folder of the model that is open now.
        if (!runsForThisModel_) return end(Ending::Failed, outcome.conflict + '.');
        end(Ending::NeedsConsent, outcome.conflict + ". Choose another folder, or go on here.");
      },
      [this](const PublishEvent& event) { follow(event); });
  emit changed();
}

void PublishQueue::finish(const PublishResult& result) {
  if (outlook_->settled.files != filesInWork_) {
    PublishRequest more = base_;
    more.replace = false;  // Any consent was for the files before.
    return run(std::move(more));
  }
  if (!result.failures.empty()) return end(Ending::Failed, toQString(result.failures.front()));
  end(Ending::Done, QString("Published %1 and %2 in %3.")
                        .arg(countText(std::ssize(result.files), "file"), toQString(result.card),
                             outlook_->settled.folder));
}

void PublishQueue::follow(const PublishEvent& event) {
  if (!event.note.empty()) notes_ << "Note: " + toQString(event.note) + '.';
  notes_.removeDuplicates();
  if (!event.activity.empty() || event.finished) {
    activity_ = toQString(event.activity);
    activeNames_.clear();
    for (const std::string& name : event.names) activeNames_ << toQString(name);
  }
  if (event.finished) {
    PublishPreview& preview = outlook_->preview;
    const auto file =
        std::ranges::find(preview.files, event.finished->name, &PublishPreview::File::name);
    if (file != preview.files.end()) file->published = event.finished;
    preview.plot = event.plot;
  }
  emit changed();
}

QString PublishQueue::activityOf(const QString& name) const {
  return activeNames_.contains(name) ? activity_ : QString();
}

void PublishQueue::end(Ending ending, const QString& message) {
  meter_.resumeAfter(QualityMeter::Work::Publishing);
  base_ = {};
  ending_ = ending;
  message_ = message;
  activity_.clear();
  activeNames_.clear();
  if (runsForThisModel_) {
    choices_.unfinished = ending == Ending::Stopped;
    document_.pageStates().setChoicesOf(kPublishState, choices_.json());
  } else {
    outlook_.reset();
  }
  if (!watched_ && ending == Ending::Done) emit document_.noticed(message);
  if (!watched_ && ending > Ending::Stopped) emit document_.failed(message);
  look();
  emit changed();
}

ProgressStrip* PublishQueue::makeStrip() {
  auto* strip = new ProgressStrip;
  strip->setObjectName("publishing");
  connect(strip, &ProgressStrip::stopRequested, this, &PublishQueue::stop);
  connect(strip, &ProgressStrip::resumeRequested, this, [this] {
    document_.showPage(Page::Publish);
    start();
  });
  connect(&running_, &RequestTracker::progressed, strip, &ProgressStrip::setProgress);
  connect(&running_, &RequestTracker::busyChanged, strip, [this, strip] {
    if (isBusy()) strip->start("Publishing");
  });
  connect(this, &PublishQueue::changed, strip, [this, strip] {
    if (isBusy()) return;
    choices_.unfinished ? strip->offerResume("Publishing is unfinished") : strip->finish();
  });
  return strip;
}

}  // namespace quantscope
