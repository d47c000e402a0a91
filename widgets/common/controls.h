#pragma once

#include <QFileDialog>
#include <filesystem>
#include <functional>

class QPushButton;
class QTableView;

namespace quantscope {

/// `look` is one of style.qss.
QPushButton* makeButton(const QString& name, const QString& text, const QString& toolTip,
                        const char* look = "");

/// A small button that stands for an action, under its name.
QPushButton* buttonFor(QAction& action);

/// Gives a table whole rows to select, close together and without a grid.
void makeCompact(QTableView& view);

/// Opens a file dialog without waiting for it. With AnyFile it is for saving.
QFileDialog* askForPath(QWidget& owner, const QString& title, const QString& start,
                        QFileDialog::FileMode mode,
                        std::function<void(const std::filesystem::path&)> chosen);

/// Leaves dropped files to the window. A text field would take one as its name.
void refuseDrops(QWidget& parent);

/// Keeps text fields from taking Ctrl+E, Ctrl+D and Ctrl+K for Emacs's commands, as they do on X11.
void reserveShortcuts(QWidget& window);

/// Does what Tab does, in the order of the window's layouts. Qt's own goes by the age of controls,
/// and ours come and go.
bool focusNextByLayout(QWidget& window, bool forward);

}  // namespace quantscope
