#pragma once

#include <QWidget>

#include "app/window/publish_queue.h"

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QPushButton;

namespace quantscope {

class CardPlot;
class TextTable;

/// The files to publish, where they go, and how far they have come.
class PublishPage : public QWidget {
 public:
  enum Column { kFile, kSize, kDivergence, kPerplexity, kState };

  PublishPage(Document& document, PublishQueue& queue, QWidget* parent);

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  QWidget* makeFiles();
  QWidget* makeForm();
  QLayout* makeFooter();

  /// Changes the list, which is the suggested one until then.
  void editFiles(const std::function<void(QStringList&)>& edit);
  void addEntry(const QString& entry);
  void addTyped();
  void removeSelected();
  void takeForm();

  void showChoices();
  void showQueue();
  void showFiles(const PublishQueue::Outlook& outlook);
  void offerRefining(const PublishPreview& preview);
  void offerRemoving();
  void offerRungs(const QString& name);
  void showMessage(const QString& message, bool isWarning);

  Document& document_;
  PublishQueue& queue_;
  QString offeredFor_;  ///< The target whose presets `entry_` lists.
  std::vector<QStringList> shownRows_;

  QLabel* heading_;
  TextTable* files_;
  QWidget* editing_;
  QComboBox* entry_;
  QPushButton* remove_;
  QPushButton* suggest_;
  QWidget* form_;
  QLineEdit* folder_;
  QLineEdit* licence_;
  QLineEdit* baseModel_;
  QCheckBox* refine_;
  QComboBox* tokens_;
  QLabel* unrefined_;
  QPushButton* remedy_;
  QPlainTextEdit* notes_;
  CardPlot* plot_;
  QLabel* message_;
  QPushButton* open_;
  QPushButton* replace_;
  QPushButton* publish_;
};

}  // namespace quantscope
