#include "engine/calibration/calibrate.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <tuple>

#include "engine/calibration/activations.h"
#include "engine/calibration/coverage.h"
#include "engine/calibration/head_inputs.h"
#include "engine/calibration/imatrix.h"
#include "engine/calibration/name_matcher.h"
#include "engine/calibration/orientation.h"
#include "engine/recipe/default_rule.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// A tensor on its way to a Calibration, whose `shares` are still numbers of tokens.
struct Layer {
  const TensorInfo* tensor = nullptr;
  std::optional<Calibration> calibration;  ///< Nothing unless the tensor is one or more matrices.
};

/// Gives a calibration what the sources hold, or leaves it alone and says why they do not fit.
using EntryReader = std::function<std::string(std::span<const Source>, Calibration&)>;

template <class Entry>
void match(const ModelSpec& spec, const std::filesystem::path& file,
           const std::vector<Entry>& entries, std::span<Layer> layers,
           std::vector<std::string>& notices, const EntryReader& take) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Entry& entry : entries) names.push_back(entry.name);
  std::vector<const TensorInfo*> tensors;
  for (const Layer& layer : layers) tensors.push_back(layer.tensor);
  const NameMatcher matcher(spec, names, tensors);

  Coverage coverage;
  std::vector<bool> used(names.size());
  for (auto& [tensor, calibration] : layers) {
    const auto sources = matcher.sourcesOf(*tensor, calibration ? calibration->experts : 1);
    for (const Source& source : sources) {
      if (source.entry) used[*source.entry] = true;
    }
    if (!sources.empty()) {
      const std::string problem =
          calibration ? take(sources, *calibration) : "not a floating-point matrix";
      coverage.anyMatch |= problem.empty();
      if (!problem.empty()) coverage.misfits.emplace_back(tensor->name, problem);
    } else if (isFloating(tensor->type) && reasonToKeepByDefault(*tensor).empty()) {
      coverage.missing.emplace_back(tensor->name, "");
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!used[i]) coverage.unused.emplace_back(names[i], "");
  }
  coverage.report(file, notices);
}

std::string describeInputs(std::int64_t experts, std::int64_t inputs) {
  return (experts > 1 ? formatCount(experts, "expert") + " of " : "") +
         formatCount(inputs, "input");
}

std::string takeImportance(std::span<const ImatrixEntry> entries, std::span<const Source> sources,
                           Calibration& calibration) {
  const std::int64_t inputs = calibration.inputs;
  std::vector<float> importance;
  std::vector<double> tokens;
  for (const Source& source : sources) {
    if (!source.entry) {
      importance.insert(importance.end(), inputs, 1);
      tokens.push_back(0);
      continue;
    }
    const ImatrixEntry& entry = entries[*source.entry];
    const std::int64_t length = std::ssize(entry.importance);
    const std::int64_t counts = std::ssize(entry.tokens);
    if (length != source.parts * inputs || (counts > 1 && counts != source.parts)) {
      return fmt::format("{}{} for {}", counts > 1 ? formatCount(counts) + " × " : "",
                         formatCount(length / std::max<std::int64_t>(counts, 1), "value"),
                         describeInputs(source.parts, inputs));
    }
    std::copy_n(entry.importance.begin() + source.index * inputs, inputs,
                std::back_inserter(importance));
    tokens.push_back(counts == source.parts ? entry.tokens[source.index] : 1);
  }
  calibration.importance = std::move(importance);
  calibration.shares = std::move(tokens);
  return {};
}

/// Takes the importance too.
std::string takeFisher(std::span<const ImatrixEntry> entries, std::span<const Source> sources,
                       Calibration& calibration) {
  if (std::string problem = takeImportance(entries, sources, calibration); !problem.empty()) {
    return problem;
  }
  const std::int64_t inputs = calibration.inputs;
  calibration.fisher.assign(calibration.importance.size(), 0);
  for (std::int64_t expert = 0; expert < std::ssize(sources); ++expert) {
    if (const Source& source = sources[expert]; source.entry) {
      std::copy_n(entries[*source.entry].fisher.begin() + source.index * inputs, inputs,
                  calibration.fisher.begin() + expert * inputs);
    }
  }
  return {};
}

/// A calibration file has the inputs in the network's order. An importance matrix has llama.cpp's.
void permuteInputs(Layer& layer) {
  if (!layer.calibration || !hasPermutedInputs(*layer.tensor)) return;
  const std::vector<std::int64_t> order = inputOrderOf(*layer.tensor);
  for (std::vector<float>* values : {&layer.calibration->importance, &layer.calibration->fisher}) {
    const std::vector<float> before = *values;
    for (std::size_t input = 0; input < before.size(); ++input)
      (*values)[input] = before[order[input]];
  }
}

/// A shape does not tell a convolution from a stack of experts, but an entry with one count does.
void flattenConvolutions(const ModelSpec& spec, std::span<const ImatrixEntry> entries,
                         std::span<Layer> layers) {
  std::map<std::string, std::int64_t> lengths;
  for (const ImatrixEntry& entry : entries) {
    if (entry.tokens.size() == 1) lengths[entry.name] = std::ssize(entry.importance);
  }
  for (auto& [tensor, calibration] : layers) {
    if (calibration && !calibration->importance.empty()) continue;
    std::optional<Calibration> flat = convolutionExtentsOf(*tensor);
    if (flat && lengths[spec.unwrapped(tensor->name)] == flat->inputs)
      calibration = std::move(flat);
  }
}

/// A checkpoint may hold a tied weight twice. Where the model has only the embedding, that does the
/// work of both.
void joinDroppedHead(const Model& model, std::vector<ImatrixEntry>& entries) {
  const ModelSpec& spec = specOf(model.catalogue());
  const std::optional<std::size_t> served = headOf(model, {});
  if (!served || spec.of(model.tensors()[*served].name).place.role == LayerRole::Head) return;
  const auto entryFor = [&](std::string_view ggufName) {
    return std::ranges::find_if(entries, [&](const ImatrixEntry& entry) {
      return decoderNameOf(spec, entry.name) == ggufName;
    });
  };
  const auto head = entryFor("output.weight");
  const auto embedding = entryFor("token_embd.weight");
  if (head == entries.end() || embedding == entries.end() ||
      head->fisher.size() != embedding->fisher.size()) {
    return;
  }
  std::ranges::transform(head->fisher, embedding->fisher, embedding->fisher.begin(), std::plus());
  embedding->importance = std::move(head->importance);
  entries.erase(head);
}

std::string takeSamples(const Activations& activations, std::span<const Source> sources,
                        Calibration& calibration) {
  std::vector<Samples> samples(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto& [number, index, parts] = sources[i];
    if (!number) continue;
    const ActivationEntry& entry = activations.entries[*number];
    const std::vector<std::int64_t>& shape = activations.file->tensors()[entry.tensor].shape;
    const bool inSlabs = entry.starts.empty() && parts > 1 && shape.size() > 2;
    if (entry.width != calibration.inputs || entry.rows == 0 || (inSlabs && shape[0] != parts)) {
      return fmt::format("samples of {} for {}", formatShape(shape),
                         describeInputs(parts, calibration.inputs));
    }
    samples[i] = {entry.tensor, {0, entry.rows}};
    if (inSlabs) samples[i].rows = {entry.rows / parts * index, entry.rows / parts * (index + 1)};
    if (entry.starts.empty()) continue;
    if (const std::int64_t groups = std::ssize(entry.starts) - 1; groups != parts) {
      return formatCount(groups, "batch size") + " for " + formatCount(parts, "expert");
    }
    samples[i].rows = {entry.starts[index], entry.starts[index + 1]};
  }
  calibration.activations = activations.file;
  calibration.samples = std::move(samples);
  return {};
}

/// Reads every sample once, so that bad ones show now, and derives the importance that is missing.
void checkSamples(const Model& file, std::span<Layer> layers, Task& task) {
  std::map<std::tuple<std::size_t, std::int64_t, std::int64_t>, std::size_t> numbers;
  std::vector<Samples> distinct;
  const auto numberOf = [&](const Samples& samples) {
    const auto [place, isNew] = numbers.emplace(
        std::tuple(samples.tensor, samples.rows.begin, samples.rows.end), distinct.size());
    if (isNew) distinct.push_back(samples);
    return place->second;
  };
  for (const Layer& layer : layers) {
    if (!layer.calibration) continue;
    for (const Samples& samples : layer.calibration->samples) {
      if (!samples.rows.empty()) numberOf(samples);
    }
  }

  const std::vector<std::vector<float>> means = meanSquaresOf(file, distinct, task);
  for (Layer& layer : layers) {
    if (!layer.calibration || !layer.calibration->importance.empty()) continue;
    Calibration& calibration = *layer.calibration;
    for (const Samples& samples : calibration.samples) {
      if (samples.rows.empty()) {
        calibration.importance.insert(calibration.importance.end(), calibration.inputs, 1);
      } else {
        std::ranges::copy(means[numberOf(samples)], std::back_inserter(calibration.importance));
      }
      calibration.shares.push_back(static_cast<double>(samples.rows.size()));
    }
  }
}

/// The same for the tensors of single experts that a runtime would stack.
std::string stackOf(const ModelSpec& spec, const TensorInfo& tensor) {
  std::string name = tensor.name;
  if (const std::optional<int> expert = spec.of(name).place.expert) {
    const std::string own = fmt::format("experts.{}", *expert);
    if (const std::size_t at = name.find(own); at != name.npos) name.replace(at, own.size(), "\n");
  }
  return name;
}

/// Turns the numbers of tokens into shares.
Calibrations calibrationsOf(const Model& model, std::span<Layer> layers) {
  const ModelSpec& spec = specOf(model.catalogue());
  struct Stack {
    double experts = 0;
    double tokens = 0;
    std::int64_t sampleTokens = 0;
  };
  std::map<std::string, Stack> stacks;
  const auto isCalibrated = [](const Layer& layer) {
    return layer.calibration && !layer.calibration->importance.empty();
  };
  for (const Layer& layer : layers) {
    if (!isCalibrated(layer)) continue;
    const Calibration& calibration = *layer.calibration;
    Stack& stack = stacks[stackOf(spec, *layer.tensor)];
    stack.experts += static_cast<double>(calibration.experts);
    stack.tokens += std::accumulate(calibration.shares.begin(), calibration.shares.end(), 0.0);
    for (const Samples& samples : calibration.samples) stack.sampleTokens += samples.rows.size();
  }
  Calibrations calibrations(model.tensors().size());
  for (Layer& layer : layers) {
    if (!isCalibrated(layer)) continue;
    Calibration& calibration = *layer.calibration;
    const Stack& stack = stacks[stackOf(spec, *layer.tensor)];
    for (double& share : calibration.shares) {
      share = stack.tokens > 0 ? share / stack.tokens : 1 / stack.experts;
    }
    calibration.sampleTokens = stack.sampleTokens;
    calibrations[layer.tensor - model.tensors().data()] =
        std::make_shared<const Calibration>(std::move(calibration));
  }
  return calibrations;
}

}  // namespace

Calibrations calibrate(const Model& model, const CalibrationFiles& files,
                       std::vector<std::string>& notices, Task& task) {
  const auto& [calibration, imatrix, activations] = files;
  if (calibration.empty() && imatrix.empty() && activations.empty()) return {};
  const ModelSpec& spec = specOf(model.catalogue());
  std::vector<Layer> layers;
  for (const TensorInfo& tensor : model.tensors()) {
    if (tensor.shape.size() >= 2) layers.push_back({&tensor, extentsOf(tensor)});
  }

  if (!calibration.empty()) {
    std::vector<ImatrixEntry> entries = readCalibration(calibration);
    joinDroppedHead(model, entries);
    flattenConvolutions(spec, entries, layers);
    match(spec, calibration, entries, layers, notices,
          std::bind_front(takeFisher, std::span(entries)));
    std::ranges::for_each(layers, permuteInputs);
  }
  if (!imatrix.empty()) {
    const std::vector<ImatrixEntry> entries = readImatrix(imatrix);
    flattenConvolutions(spec, entries, layers);
    match(spec, imatrix, entries, layers, notices,
          std::bind_front(takeImportance, std::span(entries)));
  }
  task.advance(0);
  if (!activations.empty()) {
    const Activations samples = openActivations(activations);
    match(spec, activations, samples.entries, layers, notices,
          std::bind_front(takeSamples, std::cref(samples)));
    for (auto& [tensor, own] : layers) {
      if (!own || !hasPermutedInputs(*tensor)) continue;
      own->activations.reset();
      own->samples.clear();
    }
    checkSamples(*samples.file, layers, task);
  }
  Calibrations calibrations = calibrationsOf(model, layers);
  estimateHeadInputs(model, calibrations, notices);
  return calibrations;
}

}  // namespace quantscope
