#pragma once

#include <filesystem>
#include <random>
#include <vector>

#include "app/window/main_window.h"

namespace quantscope::test {

/// Works a window of its own at random, with mouse and keys, and never waits for a result.
class RandomUser {
 public:
  /// `models` are what it opens and compares with. They may be broken.
  RandomUser(unsigned seed, std::vector<std::filesystem::path> models);

  /// Does one thing and lets a few events pass. Returns its name.
  const char* act();

  /// Whatever is under way.
  void closeWindow();

  Document& document() { return document_; }
  MainWindow& window() { return window_; }

 private:
  int below(std::ptrdiff_t count);
  template <typename Items>
  auto oneOf(const Items& items) {
    return *std::next(std::begin(items), below(std::ssize(items)));
  }
  template <typename T>
  QList<T*> usable(const QString& name = {}) const;

  void typeScheme();
  void changeControl();
  void clickSomewhere();
  void pressKeyInView();
  void pressShortcut();
  void showPage();
  void giveScheme();
  void choosePreset();
  void filter();
  void stopOrResume();
  void open();
  void compare();
  void abandonExport();

  std::mt19937 random_;
  std::vector<std::filesystem::path> models_;
  Document document_;
  MainWindow window_{document_};
};

}  // namespace quantscope::test
