#include "engine/session/publish_request.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/analysis/alignment.h"
#include "engine/export/wording.h"
#include "engine/planner/wording.h"
#include "engine/quality/text_file.h"
#include "engine/refine/refinement.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/gain_request.h"
#include "engine/session/plan_request.h"
#include "engine/session/publish_description.h"
#include "engine/session/publish_ledger.h"
#include "engine/session/refine_request.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

std::int64_t millisecondsOf(double seconds) { return static_cast<std::int64_t>(1000 * seconds); }

/// The budget that leaves the most of the planner's small candidates in, if the others compare.
std::optional<Budget> tightestOf(const std::vector<Budget>& budgets) {
  const auto kindOf = [](const Budget& one) { return one.divergence ? 2 : one.bits ? 1 : 0; };
  if (std::ranges::count(budgets, kindOf(budgets.front()), kindOf) != std::ssize(budgets))
    return {};
  return std::ranges::min(budgets, {}, [](const Budget& one) {
    return std::tuple(-one.divergence.value_or(0), one.bits, one.bytes);
  });
}

/// One run of a PublishRequest.
class Publication {
 public:
  Publication(const PublishRequest& request, Quantizer& quantizer, Task& task,
              const PublishRequest::Sink& sink)
      : request_(request),
        quantizer_(quantizer),
        task_(task),
        sink_(sink),
        setup_(request, task),
        folder_(request.folder, task) {}

  PublishResult run() {
    checkInputs();
    if (const fs::path given = model()->preparation.calibration; !given.empty()) {
      useCalibration(given);
    }
    findOwnCalibration();
    if (!ledger_.pendingRungs().empty()) startRunner();
    if (!request_.replace) ledger_.requireNothingToReplace();
    const std::vector<std::size_t> expected = ledger_.pendingRungs();
    requireRoom(expected);
    steps_ = setup_.stepsFor(expected, setup_.wantsOwnCalibration(), quantizer_.device(),
                             quantizer_.options().threads);
    task_.expect(millisecondsOf(setup_.secondsFor(expected, steps_)));
    announce(expected);

    if (!expected.empty()) calibrate();
    std::vector<std::size_t> given;
    std::vector<std::size_t> planned;
    for (const std::size_t rung : ledger_.pendingRungs()) {
      (request_.ladder[rung].budget ? planned : given).push_back(rung);
    }
    refineTogether(given);
    for (const std::size_t rung : given) write(rung, setup_.recipeOf(request_.ladder[rung]));
    planAndWrite(planned);
    updateCard();
    for (const std::string& name : setup_.names) {
      if (const PublishedFile* file = folder_.find(name)) result_.files.push_back(*file);
    }
    return std::move(result_);
  }

 private:
  const ModelPointer& model() const { return setup_.model; }

  Task begin(const std::string& activity, const std::vector<std::size_t>& rungs, double seconds) {
    PublishEvent event{activity};
    for (const std::size_t rung : rungs) event.names.push_back(setup_.names[rung]);
    if (sink_) sink_(event);
    return task_.part(millisecondsOf(seconds));
  }

  void note(const std::string& notice) {
    if (notice.empty() || std::ranges::count(result_.notices, notice) > 0) return;
    result_.notices.push_back(notice);
    if (sink_) sink_({.note = notice});
  }

  void noteAll(const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) note(notice);
  }

  void checkInputs() {
    const ProtectedFiles inputs = protectedFilesOf({model()}, "publication");
    for (const std::string& name : setup_.names) {
      requireUnprotected(request_.folder / name, inputs);
      folder_.requireNotTheUsers(name);
    }
    checkScoredInput(setup_.input);
    const fs::path& calibratedOn = request_.calibration.path;
    if (std::error_code ignored; equivalent(calibratedOn, setup_.input.path, ignored)) {
      throw FileError(setup_.input.path,
                      "cannot be both calibrated on and scored; score something else");
    }
    noteAll(model()->notices);
  }

  /// One that is made on the user's input gives that away, and so stays out of the folder.
  void findOwnCalibration() {
    if (!setup_.wantsOwnCalibration()) return;
    if (request_.calibration.path.empty()) {
      setup_.includedCalibration =
          folder_.nameLike(setup_.ownCalibrationName(),
                           [&](const fs::path& one) { return isCalibrationOf(*model(), one); });
      setup_.ownCalibration = request_.folder / setup_.includedCalibration;
    } else {
      const std::string digest = ledger_.calibrationInput().substr(0, 8);
      const fs::path outside = weakly_canonical(absolute(request_.folder)).parent_path();
      setup_.ownCalibration = calibrationBeside(outside / (setup_.name + '-' + digest), *model());
    }
    if (std::error_code ignored; exists(setup_.ownCalibration, ignored))
      useCalibration(setup_.ownCalibration);
  }

  /// The model is always a new one, so that no other holder of it sees the results that the
  /// quantizer is told to prefer.
  void useCalibration(const fs::path& path) {
    Preparation preparation = model()->preparation;
    preparation.calibration.clear();
    setup_.model = prepare(model(), preparation, uncounted_);
    preparation.calibration = path;
    setup_.model = prepare(model(), preparation, uncounted_);
  }

  void startRunner() {
    if (!setup_.whyNotRun.empty()) return;
    Task starting = begin("Starting the runner", {}, 0);
    try {
      Evaluator(*runner_, setup_.input).check(model(), quantizer_, starting);
    } catch (const FileError& error) {
      const bool blamesGivenInput =
          dynamic_cast<const InputRefused*>(&error) && !setup_.input.mayOverlap;
      if (setup_.mustRun() || blamesGivenInput) throw;
      note(error.what());
      setup_.whyNotRun = "the model could not be run";
    }
  }

  void requireRoom(const std::vector<std::size_t>& rungs) const {
    std::int64_t bytes = 0;
    for (const std::size_t rung : rungs) bytes += setup_.expectedBytes(request_.ladder[rung]);
    std::error_code error;
    const auto free = static_cast<std::int64_t>(fs::space(request_.folder, error).available);
    if (error || bytes <= free) return;
    throw FileError(request_.folder, fmt::format("needs about {}, and its disk has {} free",
                                                 formatBytes(bytes), formatBytes(free)));
  }

  void announce(const std::vector<std::size_t>& pending) {
    for (std::size_t rung = 0; rung < setup_.names.size(); ++rung) {
      if (std::ranges::count(pending, rung) == 0) result_.kept.push_back(setup_.names[rung]);
    }
    if (!setup_.whyNotRun.empty() && !pending.empty()) {
      note("the files are neither refined nor measured, as " + setup_.whyNotRun);
    }
    if (setup_.origin.licence.empty())
      note("the model's licence is not known, so the card names none");
  }

  void calibrate() {
    if (!setup_.wantsOwnCalibration()) return task_.advance(millisecondsOf(steps_.calibrating));
    Task calibrating = begin("Calibrating", {}, steps_.calibrating);
    const auto make = [&](const fs::path& path) {
      const CalibrateRequest request{{model()}, request_.calibration, {.path = path}};
      noteAll(request.runOn(*runner_, quantizer_, calibrating).notices);
    };
    try {
      setup_.includedCalibration.empty() ? make(setup_.ownCalibration)
                                         : folder_.add(setup_.includedCalibration, make);
    } catch (const FileError& error) {
      if (setup_.insistsOnFeedback() || request_.calibrating == Calibrating::Always) throw;
      setup_.cannotCalibrate = true;
      return note(std::string("the files get no calibration: ") + error.what());
    }
    if (setup_.includedCalibration.empty()) {
      note("the calibration is kept outside the folder, as " + setup_.ownCalibration.string());
    }
    useCalibration(setup_.ownCalibration);
  }

  /// One pass of Hessians fills the store, from which each file then takes its tensors.
  void refineTogether(const std::vector<std::size_t>& rungs) {
    if (rungs.empty() || !setup_.refines()) return;
    Task refining = begin("Refining", rungs, steps_.refiningTogether);
    if (!setup_.input.mayOverlap) {  // A text that the calibration has seen is refused now.
      Task scoring = refining.part(0);
      Evaluator(*runner_, setup_.input)(model(), {}, quantizer_, scoring);
    }
    std::vector<ResultPointer> rounded;
    for (const std::size_t rung : rungs) {
      const Recipe recipe = setup_.recipeOf(request_.ladder[rung]);
      if (alignedFor(model(), recipe) != model()) continue;
      std::ranges::move(quantizer_.analyze(model(), recipe, uncounted_),
                        std::back_inserter(rounded));
    }
    refineIntoStore(*runner_, model(), rounded, request_.effort, quantizer_, refining);
  }

  void planAndWrite(const std::vector<std::size_t>& rungs) {
    if (rungs.empty()) return;
    std::vector<Budget> budgets;
    for (const std::size_t rung : rungs) {
      Budget& budget = budgets.emplace_back(*request_.ladder[rung].budget);
      if (budget.bytes > 0) budget.bytes -= mostBytesOf(provenanceOf(setup_));
    }
    Task surveying = begin("Measuring the candidates", rungs, steps_.surveying);
    const bool measures = setup_.whyNotRun.empty();
    MeasureCandidatesRequest survey{
        model(),
        {.container = std::string(setup_.target.name), .budget = tightestOf(budgets)},
        measures ? Planner::Presets::Measure : Planner::Presets::Skip};
    if (setup_.refines())
      survey.shares = ExpectedSharesRequest{runner_, model()}(quantizer_, uncounted_);
    const std::shared_ptr<const Planner> planner = survey(quantizer_, surveying);

    for (std::size_t i = 0; i < rungs.size(); ++i) {
      Task planning = begin("Planning", {rungs[i]}, steps_.planning);
      if (const std::optional<Recipe> recipe = plan(rungs[i], planner, budgets[i], planning)) {
        write(rungs[i], *recipe);
      }
    }
  }

  std::optional<Recipe> plan(std::size_t rung, const std::shared_ptr<const Planner>& planner,
                             const Budget& budget, Task& task) {
    std::optional<MeasuredPlan> measured;
    if (setup_.whyNotRun.empty()) {
      measured = MeasuredPlanRequest{runner_, planner, budget, setup_.input, request_.effort}(
          quantizer_, task);
    }
    const auto [plan, exported] =
        measured ? measured->checked : PlanRequest{planner, budget}(quantizer_, task);
    if (plan.fits) return plan.recipe;
    result_.failures.push_back(
        fmt::format("{} is not written: {}", setup_.names[rung],
                    budget.divergence ? explainExcess(budget, measured->winner().evaluation.quality)
                                      : explainExcess(*planner, budget, plan, exported.fileBytes)));
    return std::nullopt;
  }

  /// Afterwards the quantizer has the results that the figures are of.
  ModelPointer measure(std::size_t rung, const Recipe& recipe, PublishedFile& file) {
    if (!setup_.whyNotRun.empty()) {
      file.whyNotMeasured = setup_.whyNotRun.substr(0, setup_.whyNotRun.find(';'));
      return model();
    }
    Task measuring = begin("Measuring", {rung}, steps_.measuring);
    std::optional<Evaluation> evaluation;
    ModelPointer aligned = model();
    if (setup_.refines()) {
      const RefineResult refined = RefineRequest{runner_, model(), recipe, request_.effort,
                                                 setup_.input}(quantizer_, measuring);
      noteAll(refined.notices);
      aligned = refined.analysis.model;
      evaluation = refined.evaluation();
      file.refinedTensors = refined.tensors;
      if (refined.tensors > 0 && refined.rounded) {
        file.plainDivergence = refined.rounded->quality.divergence;
      }
    }
    if (!evaluation) {
      evaluation =
          EvaluateRequest{runner_, aligned, recipe, setup_.input}(quantizer_, measuring).evaluation;
    }
    noteAll(evaluation->notices);
    file.quality = evaluation->quality;
    file.scoring = ledger_.scoring();
    file.scoredOn = fmt::format(
        "{} of {}", formatCount(file.quality->scored, evaluation->network.unit),
        setup_.input.path.empty() ? "Quantscope's built-in text" : lastPartOf(setup_.input.path));
    if (!damageWarning(*file.quality).empty()) {
      note(fmt::format("in {} the model is {}", file.name,
                       lowerCased(verdictOf(*file.quality).title)));
    }
    return aligned;
  }

  void write(std::size_t rung, const Recipe& recipe) {
    PublishedFile file{setup_.names[rung], request_.ladder[rung].label};
    const ModelPointer aligned = measure(rung, recipe, file);
    Task writing = begin("Writing", {rung}, steps_.writing);
    file.calibration = describeCalibration(setup_);
    file.model = ledger_.model();
    file.setting = ledger_.setting(rung);
    const Reproduction command = reproductionOf(setup_, recipe, file, folder_);
    file.command = command.line();
    file.needs = command.needs();

    const Arrangement* arrangement = arrangementOf(*aligned);
    const bool tries =
        request_.tries && request_.runs && arrangement && arrangement->isFolderAt(file.name);
    if (tries) runner_ = std::make_shared<Runner>(request_.runner);  // The trial needs its memory.
    folder_.addModel(file.name, [&](const fs::path& path) {
      const Destination destination{.path = path,
                                    .format = std::string(setup_.target.name),
                                    .provenance = provenanceOf(setup_)};
      const ExportPlan plan =
          ExportRequest{{aligned, recipe},
                        destination,
                        false,
                        tries ? std::optional(request_.runner) : std::nullopt}(quantizer_, writing);
      if (plan.trial) note(file.name + ": " + describeTrial(plan));
      file.format = plan.format;
      file.runtimes = plan.runtimes;
      file.loading = describeRuntimes(plan);
      file.bytes = plan.fileBytes;
      file.bitsPerWeight = plan.totals.bitsPerWeight;
      return file;
    });
    const std::string plot = updateCard();
    if (sink_) sink_({.finished = file, .plot = plot});
  }

  /// Gives its plot.
  std::string updateCard() {
    const std::optional<WrittenCard> card = writeCard(setup_, ledger_.model(), folder_);
    if (!card) return {};
    result_.card = card->name;
    if (card->name != "README.md") {
      note("README.md is yours and stays as it is, so the card is " + card->name);
    }
    return card->plot;
  }

  const PublishRequest& request_;
  Quantizer& quantizer_;
  Task& task_;
  Task uncounted_ = task_.part(0);
  const PublishRequest::Sink& sink_;
  PublishSetup setup_;
  PublishedFolder folder_;
  PublishLedger ledger_{setup_, folder_, task_};
  std::shared_ptr<Runner> runner_ = std::make_shared<Runner>(request_.runner);
  PublishSteps steps_;
  PublishResult result_;
};

}  // namespace

PublishResult PublishRequest::operator()(Quantizer& quantizer, Task& task, const Sink& sink) const {
  return Publication(*this, quantizer, task, sink).run();
}

}  // namespace quantscope
