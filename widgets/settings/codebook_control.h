#pragma once

#include <QWidget>
#include <filesystem>

class QPushButton;

namespace quantscope {

/// Asks for a file of levels, or goes back to the scheme's own.
class CodebookControl : public QWidget {
  Q_OBJECT

 public:
  CodebookControl();

  void setCustom(bool custom);

 signals:
  void fileChosen(const std::filesystem::path& file);
  void cleared();

 private:
  void askForFile();

  QPushButton* clear_;
  QString folder_;  ///< Of the last file.
};

}  // namespace quantscope
