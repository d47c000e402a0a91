#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/runner/network_weights.h"

namespace quantscope {

/// The model would run if the user let the code in its folder run.
class TrustNeeded : public FileError {
 public:
  using FileError::FileError;
};

/// The runner refuses the text or the folder of a request, and not the model.
class InputRefused : public FileError {
 public:
  using FileError::FileError;
};

/// What the runner may take of the host's memory, and as much again for its slot.
std::int64_t runnerHostMemory();

/// What the runner's Python has.
struct RunnerVersions {
  std::string python;
  std::string torch;
  std::string transformers;
  std::string gpu;  ///< Empty if PyTorch finds none.
};

/// Starts the runner to ask it. Throws FileError or Cancelled.
RunnerVersions runnerVersions(Task& task);

/// What a model's outputs are compared by.
enum class Figure { Kl, Cosine };

struct NetworkInfo {
  std::string device;  ///< For people, as "NVIDIA H100 80GB HBM3" or "CPU".
  std::string kind;    ///< For people, as "language model".
  std::string unit;    ///< What is scored, as "token" or "picture".
  std::string reads;   ///< "text", "pictures" or "sound".
  Figure figure = Figure::Kl;
  bool answers = false;              ///< Whether it takes a prompt.
  std::vector<std::string> ignored;  ///< The tensors for which the network has no place.
  std::vector<std::string> notices;
};

struct RunnerOptions {
  bool trustsCode = false;  ///< Whether the user lets the code in the model's folder run.

  bool operator==(const RunnerOptions&) const = default;
};

/// Runs networks in a child process, which holds no weights and asks for each just before it is
/// used. The process starts when it is needed: at first, after a failure, and for another model or
/// device. It outlasts a cancelled call and a change of target, and so does what it has computed.
///
/// Calls come from one thread at a time, and throw FileError, DeviceError or Cancelled.
class Runner {
 public:
  using ReplySink = std::function<void(const nlohmann::json&)>;

  /// What a request works on.
  struct Work {
    ModelPointer model;
    std::span<const ResultPointer> results;  ///< One for each tensor, or none for the original.
    std::filesystem::path input;             ///< What a fault of the request's text names.
  };

  explicit Runner(RunnerOptions options = {});
  ~Runner();

  /// Builds the model's network, on the GPU if the quantizer uses one and PyTorch can.
  const NetworkInfo& open(const ModelPointer& model, Quantizer& quantizer, Task& task);

  /// Opens the model, sends the request, and hands the replies to `sink`. Meanwhile it serves the
  /// weights. `task` must expect nothing else.
  void ask(nlohmann::json request, const Work& work, Quantizer& quantizer, Task& task,
           const ReplySink& sink);

  /// Of the open model, in the order by which messages number them.
  const std::vector<NetworkTensor>& tensors() const;

  struct Slot {
    const std::byte* data = nullptr;
    bool onDevice = false;
  };

  /// The first `bytes` of the shared memory. They are the sink's while it handles a reply that
  /// `lends` them.
  Slot slot(std::int64_t bytes) const;

 private:
  struct Process;

  RunnerOptions options_;
  std::unique_ptr<Process> process_;
};

}  // namespace quantscope
