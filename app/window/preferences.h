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

/// Nothing until the user has chosen.
std::optional<bool> darkTheme();
void setDarkTheme(bool dark);

bool measuresLive();
void setMeasuresLive(bool live);

/// Empty where none is stored.
QByteArray layoutOf(const QString& part);
void setLayoutOf(const QString& part, const QByteArray& state);

}  // namespace quantscope::preferences
