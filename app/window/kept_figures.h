#pragma once

#include <QJsonValue>
#include <QStringList>

#include "engine/quality/evaluation.h"
#include "engine/recipe/recipe.h"

/// For figures that the Budget tab keeps in the project.
namespace quantscope {

/// These tell what a figure belongs to.
QString signatureOf(const ScoredInput& input);
QString signatureOf(const Recipe& recipe);

/// Empty for a file or a folder that is not there.
QString signatureOfFile(const std::filesystem::path& path);

QJsonValue toJson(const QList<QStringList>& rows);

/// No more and no longer than a small table holds, whatever the project's file says.
QList<QStringList> rowsOfJson(const QJsonValue& rows);

}  // namespace quantscope
