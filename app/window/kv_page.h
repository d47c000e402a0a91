#pragma once

#include <QWidget>
#include <filesystem>
#include <optional>

#include "app/window/document.h"
#include "app/window/quality_meter.h"
#include "engine/kv/cache_error.h"

class QLabel;
class QPushButton;
class QSpinBox;

namespace quantscope {

class Banner;
class KvErrorTable;
class KvPageBytes;
class KvSizePanel;
class ProgressStrip;
class SegmentedControl;

/// The size of the model's KV cache, and what the cache does to captured keys and values.
class KvPage : public QWidget {
  Q_OBJECT

 public:
  KvPage(Document& document, QualityMeter& meter, QWidget* parent = nullptr);

  /// After a failure the capture before stays.
  void openCapture(const std::filesystem::path& path);
  bool isBusy() const;

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  QWidget* makeCaptureCard();
  QWidget* makeResults(QWidget* parent);
  void connectControls();

  KvPart part() const;

  /// Nothing for a type that paged caches do not hold.
  std::optional<KvSettings> settings() const;

  void askForCapture();
  void forgetModel();
  void findShape();
  void measure();
  void showErrors();
  void showPlaceholder(const QString& text);
  void loadPage();
  void copyScales() const;

  Document& document_;
  KvSizePanel* size_;
  Banner* banner_;
  QLabel* summary_;
  QLabel* warnings_;
  QLabel* placeholder_;
  QWidget* results_ = nullptr;
  ProgressStrip* progress_;
  SegmentedControl* part_;
  SegmentedControl* scales_;
  SegmentedControl* layout_;
  SegmentedControl* digits_;
  QPushButton* copy_;
  QSpinBox* page_;
  KvErrorTable* table_;
  KvPageBytes* bytes_;

  std::optional<KvCapture> capture_;
  std::optional<KvErrors> errors_;
  std::size_t layer_ = 0;
  RequestTracker shaping_{document_.scheduler()};
  RequestTracker opening_{document_.scheduler()};
  RequestTracker measuring_{document_.scheduler()};
  RequestTracker paging_{document_.scheduler()};
};

}  // namespace quantscope
