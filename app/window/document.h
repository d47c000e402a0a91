#pragma once

#include <QObject>
#include <QPointer>
#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "app/window/history.h"
#include "app/window/page_states.h"
#include "app/window/request_tracker.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/session/project_request.h"
#include "engine/session/refined_analysis.h"
#include "kernels/device.h"
#include "widgets/bytes/packed_pages.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

struct RivalFile;

/// The tabs of the window. Bytes is Layers with the packed bytes in sight.
enum class Page {
  Layers,
  Quality,
  Explore,
  Findings,
  Sweep,
  Rules,
  Budget,
  KvCache,
  Publish,
  Bytes
};

/// The open model with its setting and device. It keeps the results that the views watch up to
/// date. Their model is the prepared one, so it changes with the preparation too.
class Document : public QObject {
  Q_OBJECT

 public:
  enum class Activity { Idle, Opening, Preparing, Analyzing, Stopped };

  Document();

  using Opener = std::function<void(const std::filesystem::path&)>;

  /// A model or a project. An empty path opens the sample. After a failure the model before stays.
  void open(const std::filesystem::path& path);

  /// For as long as `owner` lives, `open` leaves it to `opener` to call `openProject`.
  void setOpener(QObject* owner, Opener opener);
  void openProject(const OpenProjectRequest& request);

  /// The recipe stays. The preparation, the pin and the history belong to the model before, and go.
  void setModel(ModelPointer model);

  /// Shows a comparison of the open model, and returns to that with its preparation and its pin.
  void beginComparison(ModelPointer comparison);
  void endComparison();

  /// `what` completes "Undo ". A scheme that the target cannot hold becomes the nearest that it
  /// can.
  void setRecipe(const Recipe& recipe, const QString& what = "change of scheme",
                 Edit edit = Edit::Rapid);

  /// The scheme of all tensors that the user's own rules leave. A preset's rules go.
  void setDefaultScheme(const OptionalScheme& scheme);

  /// Takes effect once the model is prepared. After a failure the setting before stays. A recipe
  /// that is still on its way holds until another is given, here or through `setRecipe`.
  void setPreparation(const Preparation& preparation, const QString& what = "change of target",
                      std::optional<RecipeSource> source = {});

  /// After a failure the device before stays in use.
  void useDevice(DeviceChoice choice);

  /// Finished results stay, and `analyze` goes on from them.
  void stop();
  void analyze();

  /// Each of these is shown wherever the recipe gives its tensor the scheme that it was refined
  /// for.
  void setRefined(RefinedPointer refined);
  void roundPlainly() { setRefined(noneRefined_); }
  const RefinedPointer& refined() const { return refined_; }
  const RefinedPointer& noneRefined() const { return noneRefined_; }

  /// Whether the codes of a project that was refined are still on their way from the disk.
  bool isRecalling() const { return recalling_.isBusy(); }

  /// Also while the results are on their way.
  bool isRefined() const;

  /// With another effort the refined tensors go, so that all that are shown have had the same.
  void setEffort(Effort effort);
  Effort effort() const { return effort_; }

  /// Keeps the current recipe and its refined tensors as A, for later ones to be compared with.
  void pin();
  void unpin();

  /// Makes someone's file A. Without its weights, A has only its mixture.
  void pinFile(const std::filesystem::path& path, const RivalFile& file);

  /// The file that the recipe was last loaded from or saved to, if any.
  const std::filesystem::path& recipeFile() const { return recipeFile_; }
  void setRecipeFile(const std::filesystem::path& file) { recipeFile_ = file; }

  /// With the recipe that the results were made with.
  RequestInputs inputs() const;

  void showPage(Page page) { emit pageRequested(page); }

  const Setting& setting() const { return setting_; }
  const Recipe& recipe() const { return setting_.recipe; }
  const Preparation& preparation() const { return setting_.preparation; }

  /// Set for a comparison and a saved analysis, whose setting cannot be changed.
  const FixedResults* fixed() const;
  bool isEditable() const { return results_.model() && !fixed(); }

  /// The one that is on its way, if any. A further change starts from this.
  const Preparation& wantedPreparation() const {
    return preparing_.isBusy() ? wanted_ : preparation();
  }

  /// Null where none is chosen.
  const Target* target() const;
  DeviceChoice deviceChoice() const { return deviceChoice_; }
  const std::optional<DeviceInfo>& device() const { return device_; }
  Activity activity() const;
  bool isReadingPages() const { return paging_.isBusy(); }

  const ResultStore& results() const { return results_; }

  /// Has no model while nothing is pinned, and otherwise that of `results()`.
  const ResultStore& pinned() const { return pinned_; }
  const std::optional<Recipe>& pinnedRecipe() const { return pinnedRecipe_; }
  WeightSource pinnedSource() const { return pinnedRecipe_ ? pinnedSource_ : WeightSource(); }

  /// Null while they are read from their source, as after a restart or with another preparation.
  const RefinedPointer& pinnedRefined() const { return pinnedRefined_; }

  Selection& selection() { return selection_; }
  PackedPages& pages() { return pages_; }
  Scheduler& scheduler() { return scheduler_; }
  QUndoStack& history() { return history_; }
  PageStates& pageStates() { return pageStates_; }

 signals:
  /// For another model, but not for the same one prepared anew.
  void opened();

  /// Before another model or a comparison takes the place of this one.
  void leaving();

  /// Last, once the setting and the pin are in place. Also if the project's model did not open.
  void projectOpened(const quantscope::OpenedProject& opened);
  void recipeChanged();

  /// Also when a preparation has failed, and the old one holds.
  void preparationChanged();

  /// Also when a choice of device has failed, and the old one holds.
  void deviceChanged();
  void activityChanged();
  void pageRequested(quantscope::Page page);
  void progressed(quantscope::Progress progress);
  void failed(const QString& message);

  /// What the user should know, though nothing has failed.
  void noticed(const QString& message);

 private:
  /// What the end of a comparison returns to.
  struct BeforeComparison {
    ModelPointer model;
    std::optional<Recipe> pinned;
  };
  static constexpr std::size_t kNoFocus = SIZE_MAX;

  void resume(const OpenedProject& opened);
  void restore(const Setting& setting);
  void prepare(const Preparation& preparation, std::optional<RecipeSource> source,
               const QString& what);
  void adopt(Prepared prepared, const Preparation& preparation, const QString& what);
  void abandonPreparation();
  void showModel(ModelPointer model);
  void showOpened(ModelPointer model);
  QString takeRecipe(Recipe recipe);
  void announceRecipe();
  void showAssignments(std::vector<Assignment> all, ResultStore::Sizes sizes);
  void recallRefined();
  void recallPinned();
  void analyzePinned();
  void servePages();

  QPointer<QObject> openerOwner_;
  Opener opener_;
  Setting setting_;
  Preparation wanted_;
  std::optional<RecipeSource> wantedRecipe_;  ///< Counts only while `wanted_` is being prepared.
  std::filesystem::path recipeFile_;
  std::optional<BeforeComparison> beforeComparison_;
  std::optional<Recipe> setAside_;  ///< The recipe from before a quantized file was opened.
  std::optional<Recipe> pinnedRecipe_;
  WeightSource pinnedSource_;
  const RefinedPointer noneRefined_ = std::make_shared<RefinedResults>();
  RefinedPointer refined_ = noneRefined_;
  RefinedPointer pinnedRefined_ = noneRefined_;
  Effort effort_ = Effort::Normal;
  DeviceChoice deviceChoice_ = DeviceChoice::Auto;
  DeviceChoice workingChoice_ = DeviceChoice::Auto;  ///< The last that did not fail.
  std::optional<DeviceInfo> device_;
  ResultStore results_;
  ResultStore pinned_;
  Selection selection_;
  bool isSelectionAutomatic_ = false;
  PackedPages pages_;
  History history_;
  PageStates pageStates_;

  // Requests refer to these two, so they outlive the scheduler.
  std::atomic<std::size_t> focus_ = kNoFocus;
  std::unique_ptr<Backend> pageBackend_ = makeCpuDevice(1);  ///< Pages never wait for the device.

  Scheduler scheduler_;
  RequestTracker changingDevice_{scheduler_};
  RequestTracker opening_{scheduler_};
  RequestTracker preparing_{scheduler_};
  RequestTracker assigning_{scheduler_};
  RequestTracker analyzing_{scheduler_};
  RequestTracker recalling_{scheduler_};
  RequestTracker pinning_{scheduler_};
  RequestTracker paging_{scheduler_};
};

}  // namespace quantscope
