#include "app/cli/declarer.h"

namespace quantscope::cli {

void declareKvCache(Declarer& /*declarer*/) {}

}  // namespace quantscope::cli
