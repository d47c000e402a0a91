#include "app/cli/declarer.h"

namespace quantscope::cli {

void declarePlan(Declarer& /*declarer*/) {}

}  // namespace quantscope::cli
