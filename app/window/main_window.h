#pragma once

#include <QMainWindow>

#include "app/window/document.h"

class QLabel;

namespace quantscope {

class Banner;
class Inspector;
class LayerTable;
class ProgressStrip;
class SettingsPanel;

/// Lays the views out around a Document, and offers its actions.
class MainWindow : public QMainWindow {
  Q_OBJECT

 public:
  /// The document must outlive the window.
  explicit MainWindow(Document& document);

 protected:
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  void layOut();
  void addMenus();
  void watchDocument();
  void browse(bool folder);
  void offerExport();
  void showModel();
  void showDevice();
  void showActivity();

  Document& document_;
  SettingsPanel* settings_;
  Banner* banner_;
  LayerTable* layers_;
  Inspector* inspector_;
  QLabel* device_;
  QLabel* notice_;
  ProgressStrip* progress_;
  QString exportFolder_;
};

}  // namespace quantscope
