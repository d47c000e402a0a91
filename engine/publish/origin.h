#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/targets/folder/companions.h"
#include "engine/targets/target.h"

namespace quantscope {

/// Where a model comes from, under the keys of a model card. What is not known is empty.
struct Origin {
  std::string baseModel;  ///< "org/name" on the Hub.
  std::string licence;    ///< The Hub's identifier, as "apache-2.0", or "other" with the next two.
  std::string licenceName;
  std::string licenceLink;
  std::string pipeline;  ///< As "text-generation".

  bool operator==(const Origin&) const = default;
};

bool isRepositoryName(std::string_view text);
std::string hubPageOf(const std::string& repository);

/// Where a file or a folder lies in the Hugging Face cache, at whatever depth of a snapshot.
struct CachedPlace {
  std::string repository;  ///< Empty for one that lies elsewhere.
  std::filesystem::path snapshot;
};
CachedPlace cachedPlaceOf(const std::filesystem::path& path);

/// From the model's place in the Hugging Face cache, its own card, or a GGUF's metadata.
Origin originOf(const Catalogue& opened);

/// The folder that holds the model's config.json. Empty for a model that is just a file.
std::filesystem::path homeOf(const Catalogue& opened);

/// The licence files in that folder.
std::vector<Companion> licencesOf(const Catalogue& opened);

/// The keys that llama.cpp's converter gives a model of this name and so many weights.
Provenance provenanceOf(const Origin& origin, const std::string& name, std::int64_t weights);

/// Adds those of llama-quantize. `dataset` names the calibration's input, or is empty.
void addCalibration(Provenance& provenance, const std::filesystem::path& calibration,
                    const std::string& dataset);

/// At least what they add to a GGUF.
std::int64_t mostBytesOf(const Provenance& provenance);

/// The file that `export --metadata` takes. Loading throws FileError.
std::string provenanceText(const Provenance& provenance);
Provenance loadProvenance(const std::filesystem::path& path);

}  // namespace quantscope
