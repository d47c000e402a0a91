#include "app/cli/declarer.h"

namespace quantscope::cli {

void declareCompare(Declarer& /*declarer*/) {}

}  // namespace quantscope::cli
