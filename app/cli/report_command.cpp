#include "app/cli/declarer.h"

namespace quantscope::cli {

void declareReport(Declarer& /*declarer*/) {}

}  // namespace quantscope::cli
