#pragma once

#include <QTextBrowser>

namespace quantscope {

/// Shows the pages of docs/, from the installation or from the source tree of this program.
class ManualWindow : public QTextBrowser {
 public:
  /// It deletes itself when it closes.
  explicit ManualWindow(QWidget* window);

  QVariant loadResource(int type, const QUrl& name) override;

 private:
  void scrollToHeading(const QString& anchor);
};

}  // namespace quantscope
