#pragma once

#include <QString>

namespace quantscope {

class QualityMeter;

/// What to tell the user of the meter's state. Any part may be empty.
struct QualityAdvice {
  QString brief;  ///< For the header, with
  QString link;   ///< the way on from there.
  QString title;  ///< For the Quality tab, with
  QString text;
  QString button;  ///< the way on from there.
};

QualityAdvice adviceOf(const QualityMeter& meter);

}  // namespace quantscope
