#include "widgets/common/theme.h"

#include <QApplication>
#include <QFile>
#include <QFontDatabase>
#include <QIcon>
#include <QPalette>
#include <QStyle>
#include <QWidget>
#include <array>
#include <utility>

namespace quantscope {
namespace {

constexpr Theme kLight{.dark = false,
                       .window{0xf3, 0xf4, 0xf6},
                       .surface{0xff, 0xff, 0xff},
                       .line{0xe4, 0xe7, 0xeb},
                       .border{0xc9, 0xcf, 0xd6},
                       .text{0x1c, 0x21, 0x28},
                       .muted{0x5d, 0x67, 0x73},
                       .faint{0xa3, 0xab, 0xb5},
                       .accent = okabe_ito::kBlue,
                       .selection{0xdf, 0xee, 0xf8},
                       .warning{0xb3, 0x4d, 0x00}};

constexpr Theme kDark{.dark = true,
                      .window{0x15, 0x18, 0x1d},
                      .surface{0x1e, 0x22, 0x29},
                      .line{0x2d, 0x33, 0x3c},
                      .border{0x44, 0x4c, 0x58},
                      .text{0xe4, 0xe8, 0xed},
                      .muted{0x9b, 0xa5, 0xb1},
                      .faint{0x63, 0x6c, 0x78},
                      .accent = okabe_ito::kSky,
                      .selection{0x23, 0x3a, 0x4d},
                      .warning = okabe_ito::kOrange};

const Theme* currentTheme = &kLight;

QPalette paletteOf(const Theme& colors) {
  QPalette palette(colors.surface, colors.window);
  for (auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
    palette.setColor(role, colors.text);
    palette.setColor(QPalette::Disabled, role, colors.faint);
  }
  palette.setColor(QPalette::Base, colors.surface);
  palette.setColor(QPalette::AlternateBase, colors.window);
  palette.setColor(QPalette::ToolTipBase, colors.surface);
  palette.setColor(QPalette::PlaceholderText, colors.muted);
  palette.setColor(QPalette::Highlight, okabe_ito::kBlue);
  palette.setColor(QPalette::HighlightedText, Qt::white);
  palette.setColor(QPalette::Link, colors.accent);
  return palette;
}

QString styleSheetOf(const Theme& colors) {
  QFile file(":/style.qss");
  if (!file.open(QIODevice::ReadOnly)) return {};
  QString sheet = QString::fromUtf8(file.readAll());
  for (const auto& [name, color] :
       std::initializer_list<std::pair<const char*, QColor>>{{"@window", colors.window},
                                                             {"@surface", colors.surface},
                                                             {"@line", colors.line},
                                                             {"@border", colors.border},
                                                             {"@text", colors.text},
                                                             {"@muted", colors.muted},
                                                             {"@faint", colors.faint},
                                                             {"@accent", colors.accent},
                                                             {"@selection", colors.selection},
                                                             {"@warning", colors.warning}}) {
    sheet.replace(name, color.name());
  }
  return sheet;
}

}  // namespace

const Theme& theme() { return *currentTheme; }

void applyTheme(bool dark) {
  currentTheme = dark ? &kDark : &kLight;
  if (qApp->styleSheet().isEmpty()) {
    QApplication::setStyle("Fusion");
    QApplication::setWindowIcon(QIcon(":/icons/quantscope.svg"));
  }
  QApplication::setPalette(paletteOf(*currentTheme));
  qApp->setStyleSheet(styleSheetOf(*currentTheme));
}

/// Before Qt 6.5 only the desktop's palette tells, and that shows only while ours is taken away.
bool isDesktopDark() {
  const QPalette own = QApplication::palette();
  QApplication::setPalette(QPalette());
  const bool dark = QApplication::palette().window().color().lightnessF() < 0.5F;
  QApplication::setPalette(own);
  return dark;
}

QColor fieldColor(int field) {
  using namespace okabe_ito;
  static constexpr std::array kColors{kSky, kOrange, kGreen, kPurple, kVermilion, kYellow, kBlue};
  return field < 0 ? theme().faint : kColors[static_cast<std::size_t>(field) % kColors.size()];
}

QColor withOpacity(QColor color, float opacity) {
  color.setAlphaF(color.alphaF() * opacity);
  return color;
}

QFont scaledFont(double factor, bool bold) {
  QFont font = QApplication::font();
  font.setPointSizeF(QFontInfo(font).pointSizeF() * factor);
  font.setBold(bold);
  return font;
}

QFont monospaceFont() {
  QFont font = QFontDatabase::systemFont(QFontDatabase::FixedFont);
  font.setStyleHint(QFont::Monospace);
  font.setPointSizeF(QFontInfo(QApplication::font()).pointSizeF());
  return font;
}

void setLook(QWidget* widget, const char* look) {
  if (widget->property("look").toString() == look) return;
  widget->setProperty("look", QString(look));
  if (widget->testAttribute(Qt::WA_WState_Polished)) {
    widget->style()->unpolish(widget);
    widget->style()->polish(widget);
    widget->update();
  }
}

}  // namespace quantscope
