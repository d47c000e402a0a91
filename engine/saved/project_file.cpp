#include "engine/saved/project_file.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/analysis/content_key.h"
#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/platform/encoding.h"
#include "engine/readers/hub_cache.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr auto kProjectKey = "quantscope_project";
constexpr std::int64_t kProjectVersion = 1;

std::string bytesOfProject(const fs::path& path) {
  const InputFile file(path);
  if (file.size() > Project::kMostBytes) {
    throw FileError(path, fmt::format("has {}; the limit for a project is {}",
                                      formatBytes(file.size()), formatBytes(Project::kMostBytes)));
  }
  return file.peek(0, file.size());
}

class ProjectReader {
 public:
  explicit ProjectReader(const fs::path& path) : path_(path) {}

  Project read(const nlohmann::json& root) {
    if (!root.is_object() || !root.contains(kProjectKey)) {
      throw FileError(path_, "is not a project of Quantscope");
    }
    const JsonFields all(root, path_, "the project");
    const std::int64_t version = all.count(kProjectKey);
    if (version == 0) all.fail("has the version 0");
    if (version > kProjectVersion) {
      throw FileError(path_, fmt::format("is a project of version {}, and this Quantscope reads "
                                         "version {}; update Quantscope",
                                         version, kProjectVersion));
    }
    if (all.has("saved_in")) savedIn_ = all.text("saved_in");

    Project project;
    project.work = work(all);
    if (all.has("view")) {
      const JsonFields view = part(all, "view");
      project.view = {view.text("page"), view.text("tensor"), view.flag("refined")};
    }
    if (all.has("measured")) project.measured = measured(part(all, "measured"));
    return project;
  }

 private:
  JsonFields part(const JsonFields& whole, const char* key) const {
    return {whole.object(key), path_, inQuotes(key)};
  }

  /// A file has either moved with the project, or stayed where it was.
  fs::path found(const fs::path& name) const {
    const fs::path beside = path_.parent_path() / name;
    std::error_code ignored;
    const bool hasStayed =
        savedIn_.is_absolute() && !exists(beside, ignored) && exists(savedIn_ / name, ignored);
    return locationOf(hasStayed ? savedIn_ / name : beside);
  }

  Project::Work work(const JsonFields& all) const {
    Project::Work work;
    const JsonFields model = part(all, "model");
    if (model.has("path")) {
      work.model = found(model.text("path"));
    } else if (model.has("hub")) {
      work.model = model.text("hub");
    } else if (!model.has("sample")) {
      model.fail("lacks 'path'");
    }

    work.setting = settingFrom(all.object("recipe"), path_);
    Preparation& preparation = work.setting.preparation;
    for (fs::path* file :
         {&preparation.calibration, &preparation.imatrix, &preparation.activations}) {
      if (!file->empty()) *file = found(file->lexically_relative(path_.parent_path()));
    }
    if (all.has("pinned")) work.pinned = settingFrom(all.object("pinned"), path_).recipe;
    if (all.has("pinned_weights")) work.pinnedWeights = weights(part(all, "pinned_weights"));
    if (all.has("high_effort") && all.flag("high_effort")) work.effort = Effort::High;
    if (all.has("scored")) work.scored = scored(part(all, "scored"));
    if (all.has("pages")) work.pages = all.object("pages").dump();
    return work;
  }

  WeightSource weights(const JsonFields& fields) const {
    if (fields.has("path")) return {.file = found(fields.text("path"))};
    return {.refined = fields.flag("high_effort") ? Effort::High : Effort::Normal};
  }

  ScoredInput scored(const JsonFields& fields) const {
    ScoredInput input;
    if (fields.has("path")) input.path = found(fields.text("path"));
    input.tokens = fields.count("tokens");
    if (input.tokens < ScoredInput::kLeastContext || input.tokens > ScoredInput::kMostTokens) {
      fields.fail(fmt::format("needs {} to {} tokens", ScoredInput::kLeastContext,
                              ScoredInput::kMostTokens));
    }
    return input;
  }

  Project::Measured measured(const JsonFields& fields) const {
    const nlohmann::json& figures = fields.list("figures");
    if (figures.size() > Project::kMostFigures) {
      fields.fail(fmt::format("has more than {} figures", Project::kMostFigures));
    }
    Project::Measured all;
    all.basis = fields.text("basis");
    for (const nlohmann::json& one : figures)
      all.figures.push_back(figure({one, path_, "a figure"}));
    if (fields.has("pages")) all.pages = fields.object("pages").dump();
    return all;
  }

  static SavedFigure figure(const JsonFields& fields) {
    const auto optional = [&](const char* key) {
      return fields.has(key) ? std::optional(fields.number(key)) : std::nullopt;
    };
    SavedFigure saved;
    saved.recipe = fields.text("recipe");
    Evaluation& evaluation = saved.evaluation;
    evaluation.quality = {.figure = fields.text("figure") == "cosine" ? Figure::Cosine : Figure::Kl,
                          .divergence = fields.number("divergence"),
                          .standardError = fields.number("error"),
                          .p99 = fields.number("p99"),
                          .top1Agreement = optional("top1_agreement"),
                          .perplexity = optional("perplexity"),
                          .originalPerplexity = optional("original_perplexity"),
                          .scored = fields.count("scored")};
    evaluation.run = evaluation.total = fields.count("run");
    if (evaluation.run == 0) fields.fail("is of no input");
    evaluation.arithmetic = fields.text("arithmetic");
    evaluation.network.figure = evaluation.quality.figure;
    evaluation.network.device = fields.text("device");
    evaluation.network.unit = fields.text("unit");
    for (const nlohmann::json& notice : fields.list("notices")) {
      if (!notice.is_string()) fields.fail("has a notice that is not a string");
      evaluation.notices.push_back(notice.get<std::string>());
    }
    return saved;
  }

  const fs::path& path_;
  fs::path savedIn_;
};

nlohmann::ordered_json jsonOfFigure(const SavedFigure& saved) {
  const Evaluation& evaluation = saved.evaluation;
  const Quality& quality = evaluation.quality;
  nlohmann::ordered_json object{{"recipe", saved.recipe},
                                {"figure", quality.figure == Figure::Kl ? "kl" : "cosine"},
                                {"divergence", quality.divergence},
                                {"error", quality.standardError},
                                {"p99", quality.p99},
                                {"scored", quality.scored},
                                {"run", evaluation.run},
                                {"unit", evaluation.network.unit},
                                {"device", evaluation.network.device},
                                {"arithmetic", evaluation.arithmetic},
                                {"notices", evaluation.notices}};
  if (quality.top1Agreement) object["top1_agreement"] = *quality.top1Agreement;
  if (quality.perplexity) object["perplexity"] = *quality.perplexity;
  if (quality.originalPerplexity) object["original_perplexity"] = *quality.originalPerplexity;
  return object;
}

std::string projectText(const Project& project, const fs::path& path) try {
  using Ordered = nlohmann::ordered_json;
  const auto& [work, view, measured] = project;
  Ordered root{{kProjectKey, kProjectVersion}, {"saved_in", path.parent_path().string()}};
  if (work.model.empty()) {
    root["model"]["sample"] = true;
  } else if (work.model.is_relative()) {
    root["model"]["hub"] = work.model.string();
  } else {
    root["model"]["path"] = seenFrom(path, work.model);
  }
  root["recipe"] = Ordered::parse(settingText(work.setting, path));
  if (work.pinned) root["pinned"] = Ordered::parse(recipeText(*work.pinned, path));
  if (const auto& [file, refined] = work.pinnedWeights; !file.empty()) {
    root["pinned_weights"]["path"] = seenFrom(path, file);
  } else if (refined) {
    root["pinned_weights"]["high_effort"] = refined == Effort::High;
  }
  root["high_effort"] = work.effort == Effort::High;
  if (!work.scored.path.empty()) root["scored"]["path"] = seenFrom(path, work.scored.path);
  root["scored"]["tokens"] = work.scored.tokens;
  root["pages"] = Ordered::parse(work.pages);
  root["view"] = {{"page", view.page}, {"tensor", view.tensor}, {"refined", view.refined}};

  Ordered figures = Ordered::array();
  for (const SavedFigure& saved : measured.figures) {
    const Quality& quality = saved.evaluation.quality;
    const bool fitsJson = std::isfinite(quality.divergence + quality.standardError + quality.p99);
    if (fitsJson && figures.size() < Project::kMostFigures) figures.push_back(jsonOfFigure(saved));
  }
  root["measured"]["basis"] = measured.basis;
  root["measured"]["figures"] = std::move(figures);
  root["measured"]["pages"] = Ordered::parse(measured.pages);
  return root.dump(2) + '\n';
} catch (const nlohmann::json::exception&) {
  throw FileError(path, "cannot be written: the name of a file or a tensor is not valid UTF-8");
}

}  // namespace

bool SavedFigure::operator==(const SavedFigure& other) const {
  return jsonOfFigure(*this) == jsonOfFigure(other);
}

bool isProjectFile(const fs::path& path) {
  std::error_code ignored;
  return lowerCased(path.extension().string()) == kProjectSuffix && !is_directory(path, ignored);
}

/// A file's own name stays, since in the Hugging Face cache that is a link to a nameless blob.
fs::path locationOf(const fs::path& path) {
  std::error_code error;
  if (path.empty() || (!exists(path, error) && !isProjectFile(path) && hubNameOf(path)))
    return path;
  fs::path whole = absolute(path, error);
  const bool isFolder = is_directory(whole, error);
  const fs::path folder = weakly_canonical(isFolder ? whole : whole.parent_path(), error);
  if (error) return whole;
  return isFolder ? folder : folder / whole.filename();
}

std::string digestOf(std::string_view text) {
  const ContentKey key = keyOfBytes({}, std::as_bytes(std::span(text)));
  return fmt::format("{:016x}{:016x}", key[0], key[1]);
}

std::string digestOf(const Recipe& recipe) {
  std::string text = toString(recipe.defaultScheme) + (recipe.all ? " all" : "");
  for (const Recipe::Rule& rule : recipe.rules) {
    text += fmt::format("\n{} {} {}", toString(rule.scheme), rule.match.size(), rule.match);
  }
  return digestOf(text);
}

ProjectFile::ProjectFile(const fs::path& path) : path_(locationOf(path)) {}

Project ProjectFile::read() {
  const std::string bytes = bytesOfProject(path_);
  if (bytes.empty()) throw FileError(path_, "is empty");
  const std::optional<std::string> text = toUtf8(bytes);
  if (!text) throw FileError(path_, "is not text in UTF-8 or UTF-16");
  Project project = ProjectReader(path_).read(parseJson(*text, path_, "the project"));
  seen_ = {digestOf(bytes)};
  return project;
}

void ProjectFile::write(const Project& project) {
  std::error_code ignored;
  const bool isThere = exists(path_, ignored);
  if (isThere && !seen_.contains(digestOf(bytesOfProject(path_)))) {
    throw FileError(path_, "was changed by another program");
  }
  store(project, isThere, {});
}

void ProjectFile::replaceWith(const Project& project, ProtectedFiles inputs) {
  store(project, true, std::move(inputs));
}

void ProjectFile::store(const Project& project, bool replace, ProtectedFiles inputs) {
  const std::string text = projectText(project, path_);
  if (std::ssize(text) > Project::kMostBytes) {
    throw FileError(path_,
                    fmt::format("would have {}; the limit for a project is {}",
                                formatBytes(std::ssize(text)), formatBytes(Project::kMostBytes)));
  }
  OutputFile file(path_, replace, std::move(inputs));
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
  seen_ = {digestOf(text)};
}

}  // namespace quantscope
