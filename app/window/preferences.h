#pragma once

#include <QByteArray>
#include <QList>
#include <QString>
#include <optional>

/// What the window remembers between runs, in the user's folder of settings.
namespace quantscope::preferences {

struct Recent {
  QString title;
  QString path;
};

/// The latest first.
QList<Recent> recentModels();
void addRecent(const Recent& model);
void clearRecent();

/// The model or project to come back to. Empty for none.
QString lastOpened();
void setLastOpened(const QString& path);

/// Nothing to follow the desktop.
std::optional<bool> darkTheme();
void setDarkTheme(std::optional<bool> dark);

/// Whether the sidebar shows every control of the scheme, in place of the steps.
bool isCustom();
void setCustom(bool custom);

/// Nothing until the user has chosen.
std::optional<int> inspectorTab();
void setInspectorTab(int tab);

bool measuresLive();
void setMeasuresLive(bool live);

/// Empty where none is stored.
QByteArray layoutOf(const QString& part);
void setLayoutOf(const QString& part, const QByteArray& state);

}  // namespace quantscope::preferences
