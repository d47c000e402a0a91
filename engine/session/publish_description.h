#pragma once

#include <optional>
#include <string>

#include "engine/publish/published_folder.h"
#include "engine/publish/reproduction.h"
#include "engine/session/publish_setup.h"

/// What a publication says of its files: in their metadata, in its record and on its card.
namespace quantscope {

/// Empty for any format but GGUF.
Provenance provenanceOf(const PublishSetup& setup);

/// As PublishedFile::calibration.
std::string describeCalibration(const PublishSetup& setup);

/// The command that writes `file` again. The recipe and metadata that it reads go into `folder`.
Reproduction reproductionOf(const PublishSetup& setup, const Recipe& recipe,
                            const PublishedFile& file, PublishedFolder& folder);

struct WrittenCard {
  std::string name;
  std::string plot;  ///< An SVG, or nothing.
};

/// With its plot and the licences, for the folder's files of the model with this digest. Nothing
/// while there are none.
std::optional<WrittenCard> writeCard(const PublishSetup& setup, const std::string& model,
                                     PublishedFolder& folder);

}  // namespace quantscope
