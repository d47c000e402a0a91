#pragma once

#include <QString>

#include "engine/export/export.h"

/// What the export dialog says, and the names that are suggested for files.
namespace quantscope::export_wording {

/// As "SmolLM2-135M-q4_k", without an extension.
QString suggestedName(const PreparedModel& model, const Recipe& recipe);

/// A line in the list of formats: the name, and the runtimes that it is made for.
QString itemText(const Target& target, const Catalogue& model);

QString aboutText(const Target& target);
QString factsText(const ExportPlan& plan, const Recipe& recipe);

/// As "3 fall-backs, 61 tensors kept".
QString deviationsText(const ExportPlan& plan);

}  // namespace quantscope::export_wording
