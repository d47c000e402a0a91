#include "engine/readers/xgboost/xgboost_reader.h"
#include "tests/fuzz/harness.h"

void quantscope::fuzz::test(Input input) { readAs(input, probeXgboost, openXgboost); }
