#include "app/window/manual_window.h"

#include <QApplication>
#include <QFileInfo>
#include <QImage>
#include <QRegularExpression>
#include <QScreen>
#include <QScrollBar>
#include <QShortcut>
#include <QTextBlock>

namespace quantscope {
namespace {

constexpr int kManualMargin = 24;

/// Empty if there is none.
QString pathOfGuide() {
  for (const char* folder : {"../share/doc/quantscope/docs", "../../docs"}) {
    const QFileInfo guide(QApplication::applicationDirPath() + '/' + folder + "/guide.md");
    if (guide.exists()) return guide.canonicalFilePath();
  }
  return {};
}

}  // namespace

ManualWindow::ManualWindow(QWidget* window) : QTextBrowser(window) {
  setObjectName("manual");
  setWindowFlag(Qt::Window);
  setAttribute(Qt::WA_DeleteOnClose);
  setWindowTitle("Manual – Quantscope");
  setOpenExternalLinks(true);
  document()->setDocumentMargin(kManualMargin);
  resize(QSize(1000, 900).boundedTo(0.9 * screen()->availableSize()));
  new QShortcut(QKeySequence::Cancel, this, this, &QWidget::close);
  connect(this, &QTextBrowser::sourceChanged, this,
          [this](const QUrl& url) { scrollToHeading(url.fragment()); });

  if (const QString guide = pathOfGuide(); !guide.isEmpty()) {
    setSource(QUrl::fromLocalFile(guide));
  } else {
    setPlainText("The manual is not installed. It is the folder docs of Quantscope's source.");
  }
}

QVariant ManualWindow::loadResource(int type, const QUrl& name) {
  QVariant resource = QTextBrowser::loadResource(type, name);
  if (type != QTextDocument::ImageResource) return resource;
  QImage picture = QImage::fromData(resource.toByteArray());
  const auto pixels = static_cast<int>((width() - 3 * kManualMargin) * devicePixelRatio());
  if (picture.width() > pixels) {
    picture = picture.scaledToWidth(pixels, Qt::SmoothTransformation);
    picture.setDevicePixelRatio(devicePixelRatio());
  }
  return picture;
}

/// Qt gives Markdown's headings no anchors.
void ManualWindow::scrollToHeading(const QString& anchor) {
  static const QRegularExpression kNotInAnchors("[^\\w -]");
  for (QTextBlock block = document()->begin(); block.isValid(); block = block.next()) {
    if (block.blockFormat().headingLevel() == 0) continue;
    if (block.text().toLower().remove(kNotInAnchors).replace(' ', '-') != anchor) continue;
    QScrollBar& bar = *verticalScrollBar();
    return bar.setValue(bar.value() + cursorRect(QTextCursor(block)).top());
  }
}

}  // namespace quantscope
