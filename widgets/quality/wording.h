#pragma once

#include <QString>

#include "engine/quality/evaluation.h"

/// How the window words a model's quality. A figure that the kind of model lacks is empty.
namespace quantscope::quality_wording {

QString meanText(const Quality& quality);
QString p99Text(const Quality& quality);
QString agreementText(const Quality& quality);
QString perplexityText(const Quality& quality);

/// As "21.3 → 22.5".
QString perplexitiesText(const Quality& quality);

/// The figures beside the mean, in one short line.
QString briefText(const Quality& quality);

/// All figures, with what they were measured on, a line for each.
QStringList fullText(const Evaluation& evaluation);

QString explanationOf(Figure figure);

/// A token in quotes would be harder to read than one whose white space shows.
QString visibleToken(const std::string& text);

}  // namespace quantscope::quality_wording
