#pragma once

#include <QString>

#include "engine/model/model.h"

namespace quantscope {

/// What kvShapeOf has thrown for `opened`, as a sentence without the model's own path, which in a
/// Hugging Face cache would fill a card.
QString whyNoKvCache(const Catalogue& opened, QString error);

}  // namespace quantscope
