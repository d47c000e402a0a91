#pragma once

#include <array>

#include "app/cli/declarer.h"

namespace quantscope::cli {

// Each NAME_command.cpp declares one command with its options, and runs it.

void declareInfo(Declarer& declarer);
void declareSchemes(Declarer& declarer);
void declareAnalyze(Declarer& declarer);
void declareFindings(Declarer& declarer);
void declareEvaluate(Declarer& declarer);
void declareCalibrate(Declarer& declarer);
void declareBytes(Declarer& declarer);
void declareExport(Declarer& declarer);
void declarePublish(Declarer& declarer);
void declareDecode(Declarer& declarer);
void declareCompare(Declarer& declarer);
void declarePlan(Declarer& declarer);
void declareKvCache(Declarer& declarer);
void declareReport(Declarer& declarer);
void declareRunner(Declarer& declarer);

/// In the order of the help.
inline constexpr std::array kCommands{
    declareInfo,      declareSchemes, declareAnalyze, declareFindings, declareEvaluate,
    declareCalibrate, declareBytes,   declareExport,  declarePublish,  declareDecode,
    declareCompare,   declarePlan,    declareKvCache, declareReport,   declareRunner};

}  // namespace quantscope::cli
