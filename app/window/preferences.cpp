#include "app/window/preferences.h"

#include <QSettings>

namespace quantscope::preferences {
namespace {

constexpr int kMostRecent = 8;

/// Each version has its own group, so that none misreads another's.
class Store : public QSettings {
 public:
  Store() : QSettings("quantscope", "quantscope") { beginGroup("version1"); }
};

}  // namespace

QList<Recent> recentModels() {
  const QStringList entries = Store().value("recent").toStringList();
  QList<Recent> models;
  for (qsizetype at = 0; at + 1 < entries.size() && models.size() < kMostRecent; at += 2) {
    models.append({entries[at], entries[at + 1]});
  }
  return models;
}

void addRecent(const Recent& model) {
  QStringList entries{model.title, model.path};
  for (const Recent& older : recentModels()) {
    if (older.path != model.path) entries << older.title << older.path;
  }
  Store().setValue("recent", entries);
}

void clearRecent() { Store().remove("recent"); }

QString lastOpened() { return Store().value("last").toString(); }

void setLastOpened(const QString& path) { Store().setValue("last", path); }

std::optional<bool> darkTheme() {
  const QVariant dark = Store().value("dark");
  return dark.isValid() ? std::optional(dark.toBool()) : std::nullopt;
}

void setDarkTheme(std::optional<bool> dark) {
  dark ? Store().setValue("dark", *dark) : Store().remove("dark");
}

bool isCustom() { return Store().value("custom", false).toBool(); }

void setCustom(bool custom) { Store().setValue("custom", custom); }

std::optional<int> inspectorTab() {
  const QVariant tab = Store().value("inspectorTab");
  return tab.isValid() ? std::optional(tab.toInt()) : std::nullopt;
}

void setInspectorTab(int tab) { Store().setValue("inspectorTab", tab); }

bool measuresLive() { return Store().value("live", true).toBool(); }

void setMeasuresLive(bool live) { Store().setValue("live", live); }

QByteArray layoutOf(const QString& part) { return Store().value("layout/" + part).toByteArray(); }

void setLayoutOf(const QString& part, const QByteArray& state) {
  Store().setValue("layout/" + part, state);
}

}  // namespace quantscope::preferences
