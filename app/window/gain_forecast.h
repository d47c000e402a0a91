#pragma once

#include <QObject>
#include <optional>

#include "app/window/quality_meter.h"

namespace quantscope {

/// Finds what refining should gain for a setting that is rounded plainly. It works only while the
/// meter is live and at rest, so it never holds a figure back.
class GainForecast : public QObject {
  Q_OBJECT

 public:
  GainForecast(Document& document, QualityMeter& meter);

  /// The part of the divergence that should go. Nothing until that is known of this very setting.
  std::optional<double> gain() const { return asked_ == subject() ? gain_ : std::nullopt; }

 signals:
  void changed();

 private:
  struct Subject {
    ModelPointer model;
    Recipe recipe;
    bool operator==(const Subject&) const = default;
  };

  /// Nothing if there is no gain to tell of.
  std::optional<Subject> subject() const;
  void advance();

  Document& document_;
  QualityMeter& meter_;
  std::optional<Subject> asked_;
  std::optional<double> gain_;
  bool hasFailed_ = false;  ///< For this model. Refine will say why, if it fails too.
  RequestTracker estimating_{document_.scheduler()};
};

}  // namespace quantscope
