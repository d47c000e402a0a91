#pragma once

#include <QObject>
#include <filesystem>
#include <optional>

#include "app/window/bridge.h"
#include "widgets/bytes/packed_pages.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

/// The open model with its recipe and device. It keeps the results that the views watch up to date.
class Document : public QObject {
  Q_OBJECT

 public:
  enum class Activity { Idle, Opening, Analyzing, Stopped };

  Document();

  /// An empty path opens the sample. After a failure the model before stays open.
  void open(const std::filesystem::path& path);
  void setModel(std::shared_ptr<const Model> model);
  void setRecipe(const Recipe& recipe);

  /// After a failure the device before stays in use.
  void useDevice(DeviceChoice choice);

  /// Finished results stay, and `analyze` goes on from them.
  void stop();
  void analyze();

  const Recipe& recipe() const { return recipe_; }
  DeviceChoice deviceChoice() const { return deviceChoice_; }
  const std::optional<DeviceInfo>& device() const { return device_; }
  Activity activity() const;

  const ResultStore& results() const { return results_; }
  Selection& selection() { return selection_; }
  PackedPages& pages() { return pages_; }
  Bridge& bridge() { return bridge_; }

 signals:
  void recipeChanged();

  /// Also when a choice of device has failed, and the old one holds.
  void deviceChanged();
  void activityChanged();
  void progressed(quantscope::Progress progress);
  void failed(const QString& message);

 private:
  void adopt(event::Planned& plan);
  void servePages();

  Recipe recipe_;
  DeviceChoice deviceChoice_ = DeviceChoice::Auto;
  DeviceChoice workingChoice_ = DeviceChoice::Auto;  ///< The last that did not fail.
  std::optional<DeviceInfo> device_;
  ResultStore results_;
  Selection selection_;
  PackedPages pages_;
  Bridge bridge_;
};

}  // namespace quantscope
