#include "app/window/page_states.h"

#include <utility>

namespace quantscope {

void PageStates::setChoicesOf(const QString& page, const QJsonObject& choices) {
  set(choices_, page, choices);
}

void PageStates::setResultsOf(const QString& page, const QJsonObject& results) {
  set(results_, page, results);
}

void PageStates::beginReplacing(QJsonObject choices, QJsonObject results) {
  choices_ = std::move(choices);
  results_ = std::move(results);
  isReplacing_ = true;
}

void PageStates::endReplacing() {
  isReplacing_ = false;
  emit replaced();
}

void PageStates::set(QJsonObject& all, const QString& page, const QJsonObject& state) {
  if (isReplacing_ || all.value(page).toObject() == state) return;
  if (state.isEmpty()) {
    all.remove(page);
  } else {
    all.insert(page, state);
  }
  emit changed();
}

}  // namespace quantscope
