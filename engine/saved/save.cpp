#include <nlohmann/json.hpp>

#include "engine/saved/recipe_json.h"
#include "engine/saved/records.h"
#include "engine/saved/saved_analysis.h"
#include "engine/sweep/sweep_plan.h"
#include "engine/writers/absolute_paths.h"
#include "engine/writers/hdf5_frame.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

using namespace saved;
using Json = nlohmann::json;

std::string headerOf(const Outcome& outcome, const Recipe& recipe) {
  const Catalogue& catalogue = outcome.model.catalogue();
  const FixedResults* fixed = outcome.model.fixed.get();
  const DeviceInfo device = deviceOf(outcome);
  Json header;
  header["version"] = kVersion;
  header["title"] = catalogue.title;
  header["format"] = catalogue.format;
  header["synthetic"] = catalogue.synthetic;
  header["original_bytes"] = outcome.model.originalBytes();
  header["target"] = outcome.model.preparation.target;
  header["calibration"] = sharedName(outcome.model.preparation.calibration);
  header["imatrix"] = sharedName(outcome.model.preparation.imatrix);
  header["activations"] = sharedName(outcome.model.preparation.activations);
  header["notices"] = sharedNotices(outcome.model);
  header["backend"] = device.backend;
  header["device"] = device.name;
  header["why_cpu"] = device.whyCpu;
  if (fixed && !fixed->other.empty()) {
    header["other"] = sharedName(fixed->other);
    header["remainder"] = {{"bytes", fixed->remainder.bytes},
                           {"weights", fixed->remainder.weights},
                           {"weight_tensors", fixed->remainder.weightTensors}};
  } else {
    header["recipe"] = Json::parse(recipeText(recipe));
  }
  return header.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Archive archiveOf(const Outcome& outcome, const Sweep* sweep) {
  const Catalogue& catalogue = outcome.model.catalogue();
  Records records{withoutAbsolutePaths(catalogue.metadata), catalogue.tensors};
  for (const ResultPointer& result : outcome.results) records.results.push_back(*result);
  if (outcome.model.fixed) records.unmatched = outcome.model.fixed->unmatched;
  if (sweep) records.sweep = *sweep;
  Archive archive;
  transfer(archive, records);
  return archive;
}

}  // namespace

std::shared_ptr<const Sweep> sweepToSave(Quantizer& quantizer, const ModelPointer& model,
                                         const Recipe& recipe, bool complete, Task& task) {
  if (model->fixed) return model->fixed->sweep;
  const OptionalScheme& usual = recipe.defaultScheme;
  std::vector<Scheme> schemes = planSweep(model->preparation.target, usual).schemes();
  // These take several times as long as all the others, and are rivals only of a small scheme.
  const auto isSlow = [](const Scheme& scheme) { return isLattice(scheme) || isTrellis(scheme); };
  const bool isSmall = usual && (usual->type->bits <= 3 || isSlow(*usual));
  if (!complete && !isSmall) std::erase_if(schemes, isSlow);
  return std::make_shared<Sweep>(
      runSweep(quantizer, model, sweptTensors(*model, recipe.all), schemes, task));
}

void saveAnalysis(const Outcome& outcome, const Recipe& recipe, const Sweep* sweep,
                  OutputFile& file, const std::filesystem::path& path, Task& task) {
  const std::string header = headerOf(outcome, recipe);
  const Archive archive = archiveOf(outcome, sweep);
  const std::uint32_t checksum = checksumOf(header, archive.columns());

  std::vector<ArraySpec> arrays;
  std::vector<std::span<const std::byte>> contents;
  const auto add = [&](const std::string& key, DataType type, std::span<const std::byte> bytes) {
    const std::int64_t size = std::ssize(bytes);
    arrays.push_back({key, std::string(toString(type)), {size / bytesOf(type)}, size});
    contents.push_back(bytes);
  };
  add(kChecksumPath, DataType::U32, std::as_bytes(std::span(&checksum, 1)));
  for (const auto& [key, column] : archive.columns()) {
    add(key, column.type, std::as_bytes(std::span(column.bytes)));
  }

  const Frame frame = frameHdf5(arrays, header, path, task, kHeaderPath);
  frame.writeTo(file);
  for (std::size_t i = 0; i < arrays.size(); ++i) file.write(frame.offsets[i], contents[i]);
  task.advance(0);  // The last chance to cancel.
  file.commit();
}

}  // namespace quantscope
