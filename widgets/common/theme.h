#pragma once

#include <QColor>
#include <QFont>

class QWidget;

namespace quantscope {

/// The colours of the window. Widgets that paint themselves read them when they paint.
struct Theme {
  bool dark = false;
  QColor window;
  QColor surface;  ///< Of cards and fields.
  QColor line;     ///< Grid lines and the edges of cards.
  QColor border;   ///< Of controls.
  QColor text;
  QColor muted;  ///< Captions.
  QColor faint;  ///< Stale or disabled text.
  QColor accent;
  QColor selection;
  QColor warning;
};

/// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
namespace okabe_ito {
inline constexpr QColor kSky{0x56, 0xb4, 0xe9};
inline constexpr QColor kOrange{0xe6, 0x9f, 0x00};
inline constexpr QColor kGreen{0x00, 0x9e, 0x73};
inline constexpr QColor kPurple{0xcc, 0x79, 0xa7};
inline constexpr QColor kVermilion{0xd5, 0x5e, 0x00};
inline constexpr QColor kYellow{0xf0, 0xe4, 0x42};
inline constexpr QColor kBlue{0x00, 0x72, 0xb2};
}  // namespace okabe_ito

/// How strongly to paint a result that the settings have left behind.
inline constexpr float kStaleOpacity = 0.35F;

const Theme& theme();

/// Restyles the whole application.
void applyTheme(bool dark);

bool isDesktopDark();

/// The colour of a layout's field. A negative one is padding.
QColor fieldColor(int field);

QColor withOpacity(QColor color, float opacity);
QFont scaledFont(double factor, bool bold = false);
inline QFont smallFont() { return scaledFont(0.85); }
QFont monospaceFont();

/// Gives a widget one of the looks that style.qss defines.
void setLook(QWidget* widget, const char* look);

}  // namespace quantscope
