#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "engine/io/zip_archive.h"
#include "engine/readers/reader.h"

namespace quantscope::fuzz {

using Input = std::span<const std::uint8_t>;

/// Each target defines this. A FileError may leave it; anything else that goes wrong is a finding.
void test(Input input);

/// Writes the input into a folder of this process, beside the sample shards and external data.
std::filesystem::path save(Input input);

/// Makes a model of `contents`, and reads the start and the end of its tensors and their planes.
void readValues(const Contents& contents);

/// These save the input, and read it if it is of that format.
void readAs(Input input, decltype(Reader::probe) probe, decltype(Reader::open) open);
void readArchiveAs(Input input, bool (*probe)(const ZipArchive&),
                   Contents (*open)(const ZipArchive&));

}  // namespace quantscope::fuzz
