#include "engine/session/publish_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/analysis/alignment.h"
#include "engine/analysis/content_key.h"
#include "engine/calibration/imatrix.h"
#include "engine/export/wording.h"
#include "engine/io/input_file.h"
#include "engine/planner/wording.h"
#include "engine/publish/model_card.h"
#include "engine/publish/names.h"
#include "engine/publish/published_folder.h"
#include "engine/publish/reproduction.h"
#include "engine/quality/text_file.h"
#include "engine/refine/refinement.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/gain_request.h"
#include "engine/session/plan_request.h"
#include "engine/session/publish_setup.h"
#include "engine/session/refine_request.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

std::string digestOfParts(const std::vector<std::string>& parts) {
  const std::string text = fmt::format("{}", fmt::join(parts, "\n"));
  return fmt::format("{:016x}", keyOfBytes({}, std::as_bytes(std::span(text)))[0]);
}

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
        folder_(request.folder, task) {
    input_.mayOverlap = input_.path.empty();
  }

  PublishResult run() {
    checkInputs();
    if (const fs::path given = model()->preparation.calibration; !given.empty()) {
      useCalibration(given);
    }
    findOwnCalibration();
    if (!pendingRungs().empty()) startRunner();
    requireReplaceable();
    const std::vector<std::size_t> expected = pendingRungs();
    requireRoom(expected);
    steps_ = setup_.stepsFor(expected, setup_.wantsOwnCalibration(), quantizer_.device(),
                             quantizer_.options().threads);
    task_.expect(millisecondsOf(setup_.secondsFor(expected, steps_)));
    announce(expected);

    if (!expected.empty()) calibrate();
    std::vector<std::size_t> given;
    std::vector<std::size_t> planned;
    for (const std::size_t rung : pendingRungs()) {
      (request_.ladder[rung].budget ? planned : given).push_back(rung);
    }
    refineTogether(given);
    for (const std::size_t rung : given) write(rung, setup_.recipeOf(request_.ladder[rung]));
    planAndWrite(planned);
    writeCard();
    for (const std::string& name : setup_.names) {
      if (const PublishedFile* file = folder_.find(name)) result_.files.push_back(*file);
    }
    return std::move(result_);
  }

 private:
  const ModelPointer& model() const { return setup_.model; }
  const Catalogue& opened() const { return model()->opened().catalogue(); }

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

  const std::string& fingerprint(const fs::path& path) {
    if (!fingerprints_.contains(path)) {
      fingerprints_[path] = path.empty() ? "" : fingerprintOf(path, task_);
    }
    return fingerprints_.at(path);
  }

  std::string digestOfFiles(const Catalogue& catalogue) {
    std::vector<std::string> parts;
    parts.reserve(catalogue.files.size());
    for (const fs::path& file : catalogue.files) parts.push_back(fingerprint(file));
    return digestOfParts(parts);
  }

  /// Of all that decides the bytes of a rung's file.
  std::string settingOf(std::size_t index) {
    const Rung& rung = request_.ladder[index];
    const Preparation& files = model()->preparation;
    return digestOfParts(
        {digestOfFiles(opened()), digestOfFiles(model()->catalogue()),
         std::string(setup_.target.name), rung.label, rung.recipe ? recipeText(*rung.recipe) : "",
         setup_.wantsOwnCalibration() ? "to be made" : fingerprint(files.calibration),
         fingerprint(files.imatrix), fingerprint(files.activations),
         setup_.refines() ? fmt::format("effort {}", static_cast<int>(request_.effort)) : "",
         rung.budget && rung.budget->divergence ? scoring() : "", provenanceText(provenance())});
  }

  std::string scoring() {
    return digestOfParts(
        {fingerprint(input_.path), fmt::format("{} {}", input_.tokens, input_.context)});
  }

  /// A file that lacks only these figures is written again, since they decide how it is rounded.
  std::vector<std::size_t> pendingRungs() {
    std::vector<std::size_t> rungs;
    for (std::size_t rung = 0; rung < request_.ladder.size(); ++rung) {
      const PublishedFile* file = folder_.find(setup_.names[rung]);
      const bool isDone = file && file->setting == settingOf(rung) &&
                          (file->scoring == scoring() || !setup_.whyNotRun.empty());
      if (!isDone) rungs.push_back(rung);
    }
    return rungs;
  }

  void checkInputs() {
    const ProtectedFiles inputs = protectedFilesOf({model()}, "publication");
    for (const std::string& name : setup_.names) {
      requireUnprotected(request_.folder / name, inputs);
      folder_.requireNotTheUsers(name);
    }
    checkScoredInput(input_);
    const fs::path& calibratedOn = request_.calibration.path;
    if (std::error_code ignored; equivalent(calibratedOn, input_.path, ignored)) {
      throw FileError(input_.path, "cannot be both calibrated on and scored; score something else");
    }
    noteAll(model()->notices);
  }

  /// One that is made on the user's input gives that away, and so stays out of the folder.
  void findOwnCalibration() {
    if (!setup_.wantsOwnCalibration()) return;
    const CalibrationInput& input = request_.calibration;
    if (input.path.empty()) {
      includedCalibration_ =
          folder_.nameLike(setup_.ownCalibrationName(),
                           [&](const fs::path& one) { return isCalibrationOf(*model(), one); });
      ownCalibration_ = request_.folder / includedCalibration_;
    } else {
      const std::string digest =
          digestOfParts({fingerprint(input.path), std::to_string(input.tokens)}).substr(0, 8);
      const fs::path outside = weakly_canonical(absolute(request_.folder)).parent_path();
      ownCalibration_ = calibrationBeside(outside / (setup_.name + '-' + digest), *model());
    }
    if (std::error_code ignored; exists(ownCalibration_, ignored)) useCalibration(ownCalibration_);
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
      Evaluator(*runner_, input_).check(model(), quantizer_, starting);
    } catch (const FileError& error) {
      const bool blamesGivenInput = dynamic_cast<const InputRefused*>(&error) && !input_.mayOverlap;
      if (setup_.mustRun() || blamesGivenInput) throw;
      note(error.what());
      setup_.whyNotRun = "the model could not be run";
    }
  }

  void requireReplaceable() {
    if (request_.replace) return;
    for (const PublishedFile& file : folder_.files()) {
      const auto named = std::ranges::find(setup_.names, file.name);
      const bool isOfAnother = file.model != digestOfFiles(opened());
      if (isOfAnother || (named != setup_.names.end() &&
                          file.setting != settingOf(named - setup_.names.begin()))) {
        throw PublishedOtherwise(
            request_.folder / file.name,
            fmt::format("was published {}; choose another folder, or go on with --force",
                        isOfAnother ? "from another model" : "with other settings"));
      }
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
      includedCalibration_.empty() ? make(ownCalibration_)
                                   : folder_.add(includedCalibration_, make);
    } catch (const FileError& error) {
      if (setup_.insistsOnFeedback() || request_.calibrating == Calibrating::Always) throw;
      setup_.cannotCalibrate = true;
      return note(std::string("the files get no calibration: ") + error.what());
    }
    if (includedCalibration_.empty()) {
      note("the calibration is kept outside the folder, as " + ownCalibration_.string());
    }
    useCalibration(ownCalibration_);
  }

  /// One pass of Hessians fills the store, from which each file then takes its tensors.
  void refineTogether(const std::vector<std::size_t>& rungs) {
    if (rungs.empty() || !setup_.refines()) return;
    Task refining = begin("Refining", rungs, steps_.refiningTogether);
    if (!input_.mayOverlap) {  // A text that the calibration has seen is refused now.
      Task scoring = refining.part(0);
      Evaluator(*runner_, input_)(model(), {}, quantizer_, scoring);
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
      if (budget.bytes > 0) budget.bytes -= mostBytesOf(provenance());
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
      measured =
          MeasuredPlanRequest{runner_, planner, budget, input_, request_.effort}(quantizer_, task);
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
      const RefineResult refined =
          RefineRequest{runner_, model(), recipe, request_.effort, input_}(quantizer_, measuring);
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
          EvaluateRequest{runner_, aligned, recipe, input_}(quantizer_, measuring).evaluation;
    }
    noteAll(evaluation->notices);
    file.quality = evaluation->quality;
    file.scoring = scoring();
    file.scoredOn =
        fmt::format("{} of {}", formatCount(file.quality->scored, evaluation->network.unit),
                    input_.path.empty() ? "Quantscope's built-in text" : lastPartOf(input_.path));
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
    file.calibration = describeCalibration();
    file.model = digestOfFiles(opened());
    file.setting = settingOf(rung);
    describeReproduction(recipe, file);

    const Arrangement* arrangement = arrangementOf(*aligned);
    const bool tries =
        request_.tries && request_.runs && arrangement && arrangement->isFolderAt(file.name);
    if (tries) runner_ = std::make_shared<Runner>(request_.runner);  // The trial needs its memory.
    folder_.addModel(file.name, [&](const fs::path& path) {
      const Destination destination{
          .path = path, .format = std::string(setup_.target.name), .provenance = provenance()};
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
    writeCard();
    if (sink_) sink_({.finished = file, .plot = plot_});
  }

  /// Empty where the calibration is not ours, and so does not tell.
  std::string dataset() const {
    if (ownCalibration_.empty()) return {};
    const fs::path& input = request_.calibration.path;
    return input.empty() ? "text that the model wrote itself" : lastPartOf(input);
  }

  std::string describeCalibration() const {
    const Preparation& files = model()->preparation;
    if (files.calibration.empty())
      return files.imatrix.empty() ? "" : "by " + lastPartOf(files.imatrix);
    if (dataset().empty()) return "by " + lastPartOf(files.calibration);
    const auto file = openTensorFile(files.calibration, kCalibrationKey);
    const auto& metadata = file->catalogue().metadata;
    const auto count =
        parseNumber<std::int64_t>(metadata.contains("tokens") ? metadata.at("tokens") : "");
    std::error_code ignored;
    const char* unit = is_directory(request_.calibration.path, ignored) ? "file" : "token";
    return fmt::format("on {} of {}", formatCount(count.value_or(0), unit), dataset());
  }

  Provenance provenance() const {
    if (setup_.target.name != "gguf") return {};
    Provenance keys = provenanceOf(setup_.origin, setup_.name, setup_.weights());
    const Preparation& files = model()->preparation;
    if (!files.calibration.empty() && files.imatrix.empty()) {
      addCalibration(keys, files.calibration, dataset());
    }
    return keys;
  }

  /// Gives its name. An earlier file's command keeps the text that it reads.
  std::string include(const std::string& fileName, const std::string& text) {
    const auto holdsText = [&](const fs::path& path) {
      return InputFile(path).peek(0, std::ssize(text) + 1) == text;
    };
    std::string name =
        folder_.nameLike(fmt::format("{}/{}", kReproductionFolder, fileName), holdsText);
    if (folder_.ownerOf(name) == PublishedFolder::Owner::Nobody) folder_.addText(name, text);
    return name;
  }

  void describeReproduction(const Recipe& recipe, PublishedFile& file) {
    Reproduction command(opened());
    command.add("--format", setup_.target.name);
    if (isPreset(*model(), recipe)) {
      command.add("--recipe", recipe.preset);
    } else if (recipe == Recipe{recipe.defaultScheme}) {
      command.add("--scheme", toString(recipe.defaultScheme));
    } else {
      command.add("--recipe", include(asFileName(file.label) + ".json", recipeText(recipe)));
    }
    const Preparation& files = model()->preparation;
    if (includedCalibration_.empty() || files.calibration.empty()) {
      command.addInput("--calibration", files.calibration);
    } else {
      command.add("--calibration", includedCalibration_);
    }
    command.addInput("--imatrix", files.imatrix);
    command.addInput("--activations", files.activations);
    if (file.refinedTensors > 0) {
      if (request_.effort == Effort::High) command.add("--effort", "high");
      command.addCheck(input_);
    } else if (!files.calibration.empty()) {
      command.add("--rounding", "nearest");
    }
    if (const Provenance keys = provenance(); !keys.empty()) {
      command.add("--metadata", include("metadata.json", provenanceText(keys)));
    }
    command.add("-o", "reproduced-" + file.name);
    file.command = command.line();
    file.needs = command.needs();
  }

  void writeCard() {
    ModelCard card{setup_.name, setup_.origin, {}, folder_.files()};
    std::erase_if(card.files, [&](auto& file) { return file.model != digestOfFiles(opened()); });
    if (card.files.empty()) return;
    for (const Companion& licence : licencesOf(opened())) {
      if (folder_.ownerOf(licence.name) != PublishedFolder::Owner::User) {
        folder_.addText(licence.name, licence.bytes.text());
      }
      card.licenceFiles.push_back(licence.name);
    }
    plot_ = plotOf(card.files);
    if (!plot_.empty()) {
      card.plotName = folder_.nameLike("quality.svg");
      folder_.addText(card.plotName, plot_);
    }
    result_.card = folder_.nameLike("README.md");
    if (result_.card != "README.md") {
      note("README.md is yours and stays as it is, so the card is " + result_.card);
    }
    folder_.addText(result_.card, markdownOf(card));
  }

  const PublishRequest& request_;
  Quantizer& quantizer_;
  Task& task_;
  Task uncounted_ = task_.part(0);
  const PublishRequest::Sink& sink_;
  PublishSetup setup_;
  PublishedFolder folder_;
  ScoredInput input_ = request_.input;
  std::shared_ptr<Runner> runner_ = std::make_shared<Runner>(request_.runner);
  std::map<fs::path, std::string> fingerprints_;
  fs::path ownCalibration_;
  std::string includedCalibration_;  ///< Its name, if it lies in the folder.
  std::string plot_;
  PublishSteps steps_;
  PublishResult result_;
};

}  // namespace

PublishResult PublishRequest::operator()(Quantizer& quantizer, Task& task, const Sink& sink) const {
  return Publication(*this, quantizer, task, sink).run();
}

}  // namespace quantscope
