#include "engine/runner/runner.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/analysis/device_context.h"
#include "engine/analysis/fixed_results.h"
#include "engine/platform/environment.h"
#include "engine/runner/connection.h"
#include "engine/runner/network_weights.h"
#include "engine/runner/runnable.h"
#include "engine/text.h"
#include "kernels/families/scaled_blocks/w8a8.h"

namespace quantscope {
namespace {

/// A CPU's slot holds a whole model that fits, so that it is decoded once for many passes. A GPU
/// decodes about as fast as it reads, and should not hold the weights twice.
std::int64_t slotBytesFor(const ModelPointer& model, Quantizer& quantizer, bool onGpu) {
  constexpr std::int64_t kAlignment = 256;
  constexpr std::int64_t kWindow = std::int64_t{2} << 30;
  std::int64_t largest = std::int64_t{256} << 20;  // It also carries Hessians.
  std::int64_t whole = 0;
  for (const TensorInfo& tensor : model->opened().tensors()) {
    const std::int64_t each = isFloating(tensor.type) ? 4 : 8;
    const std::int64_t bytes = roundUp(tensor.elements() * each, kAlignment);
    largest = std::max(largest, bytes);
    whole += bytes;
  }
  whole += largest + kAlignment;  // A target may add a head.
  if (!onGpu && whole <= runnerHostMemory()) return whole;
  std::int64_t window = kWindow;
  if (onGpu) {  // A small card needs most of its memory to compute in.
    quantizer.useDevice(model, [&](const DeviceContext& device) {
      window = std::min(window, device.store.capacity() / 3 / kAlignment * kAlignment);
    });
  }
  return std::max(largest, std::min(whole, window));
}

/// Brings those that have room to the device, where the first pass will look for them.
void preloadWeights(const ModelPointer& model, std::span<const NetworkTensor> tensors,
                    Quantizer& quantizer, Task& task) {
  for (const NetworkTensor& tensor : tensors) {
    const TensorInfo& info = model->tensors()[tensor.prepared];
    if (!isFloating(tensor.type)) continue;
    quantizer.useDevice(model, [&](DeviceContext& device) {
      WeightStore& store = device.store;
      const WeightStore::Scope scope(store, *model);
      store.reserve(tensor.prepared);
      const std::int64_t step = store.weightsPerRead(info);
      for (std::int64_t at = 0; store.hasSlot(tensor.prepared) && at < info.elements();
           at += step) {
        task.advance(0);
        const WeightRange piece{tensor.prepared, {at, std::min(info.elements(), at + step)}};
        store.fetch({&piece, 1});
      }
    });
  }
}

FloatType floatTypeNamed(const std::string& name) {
  if (name == "float32") return FloatType::F32;
  return name == "float16" ? FloatType::F16 : FloatType::BF16;
}

}  // namespace

std::int64_t runnerHostMemory() { return physicalMemory() / 3; }

struct Runner::Process {
  Process(const ModelPointer& model, Quantizer& quantizer)
      : modelId(model->opened().id()),
        deviceOptions(quantizer.options()),
        onGpu(quantizer.device().whyCpu.empty()),
        slotBytes(slotBytesFor(model, quantizer, onGpu)),
        loan(quantizer.lend(model->opened(), slotBytes)),
        connection(slotBytes) {}

  bool serves(const Model& opened, const Quantizer& quantizer) const {
    return connection.isUsable() && modelId == opened.id() &&
           deviceOptions == quantizer.options() && onGpu == quantizer.device().whyCpu.empty();
  }

  void start(const RunnerOptions& options, const Work& work, Quantizer& quantizer, Task& task) {
    nlohmann::json request{{"request", "start"},
                           {"threads", deviceOptions.threads},
                           {"memory", runnerHostMemory()},
                           {"trusts_code", options.trustsCode},
                           {"gpu", nullptr}};
    if (loan) {
      request["gpu"] = {{"memory", loan->bytes}, {"handle", loan->handle}, {"bytes", slotBytes}};
    }
    const auto take = [&](const nlohmann::json& reply) {
      info.device = reply.at("device");
      if (loan && !reply.at("shares_gpu").get<bool>()) loan->slot.reset();
    };
    // Python takes seconds to import its libraries.
    ask(std::move(request), work, quantizer, task, take, [&] {
      if (onGpu) preloadWeights(work.model, tensors, quantizer, task);
    });
    started = true;
  }

  void open(const Work& work, const std::filesystem::path& path, Quantizer& quantizer, Task& task) {
    nlohmann::json list = nlohmann::json::array();
    for (const NetworkTensor& tensor : tensors) {
      list.push_back(
          {{"name", tensor.name}, {"shape", tensor.shape}, {"type", toString(tensor.type)}});
    }
    if (list == listed) return;
    listed = nullptr;
    ask({{"request", "open"}, {"path", path.string()}, {"tensors", list}}, work, quantizer, task,
        [&](const nlohmann::json& reply) {
          info.kind = reply.at("kind");
          info.unit = reply.at("unit");
          info.reads = reply.at("reads");
          info.figure = reply.at("figure") == "cosine" ? Figure::Cosine : Figure::Kl;
          info.answers = reply.at("answers");
          info.ignored = reply.value("ignored", std::vector<std::string>());
          info.notices = reply.value("notices", std::vector<std::string>());
        });
    listed = std::move(list);
  }

  void ask(nlohmann::json request, const Work& work, Quantizer& quantizer, Task& task,
           const ReplySink& sink, const std::function<void()>& meanwhile = {}) {
    constexpr std::int64_t kParts = 1'000'000;
    std::int64_t done = -1;
    const auto handle = [&](const nlohmann::json& message) {
      if (message.contains("error")) refuse(message, work);
      if (message.contains("need")) return serve(message, work, quantizer, task);
      if (message.contains("lends")) {
        sink(message);
        return connection.send(nlohmann::json::object());
      }
      if (!message.contains("progress")) return sink(message);
      if (done < 0) task.expect(kParts);
      done = std::max<std::int64_t>(done, 0);
      const auto reached = static_cast<std::int64_t>(message.at("progress").get<double>() * kParts);
      task.advance(reached - std::exchange(done, reached));
    };
    connection.ask(std::move(request), task, handle, meanwhile);
  }

  [[noreturn]] static void refuse(const nlohmann::json& message, const Work& work) {
    const PreparedModel& model = *work.model;
    const std::string subject = message.value("subject", "");
    const std::string cause = printable(message.value("error", ""));
    if (subject == "text") throw InputRefused(work.input, cause);
    if (subject == "weights" && model.fixed) throw FileError(model.fixed->other, cause);
    const std::filesystem::path file = model.opened().catalogue().subject();
    if (message.value("needs_trust", false)) throw TrustNeeded(file, cause);
    throw FileError(file, cause);
  }

  void serve(const nlohmann::json& message, const Work& work, Quantizer& quantizer, Task& task) {
    const bool toSlot = loan && loan->slot;
    const bool quantized = message.at("quantized").get<bool>() && !work.results.empty();
    const FloatType type = floatTypeNamed(message.at("type"));
    std::vector<ValueJob> jobs;
    nlohmann::json pieces = nlohmann::json::array();
    for (const nlohmann::json& need : message.at("need")) {
      const NetworkTensor& tensor = tensors.at(need.at(0));
      std::int64_t offset = need.at(1);
      nlohmann::json& own = pieces.emplace_back();
      for (const NetworkTensor& part :
           tensor.parts.empty() ? std::span(&tensor, 1) : tensor.parts) {
        const std::int64_t bytes = work.model->tensors()[part.prepared].elements() *
                                   (isFloating(part.type) ? bytesOf(type) : bytesOf(part.type));
        if (offset < 0 || offset > slotBytes - bytes) {
          throw FileError(connection.python(), "the runner asks for a tensor beyond its slot");
        }
        nlohmann::json steps = nlohmann::json::array();
        for (const auto& [shape, axes] : part.steps)
          steps.push_back(nlohmann::json::array({shape, axes}));
        own.push_back({{"shape", part.shape}, {"steps", std::move(steps)}});
        std::byte* out = (toSlot ? loan->slot.get() : connection.slot().data()) + offset;
        jobs.push_back(
            {part.prepared, quantized ? work.results[part.prepared].get() : nullptr, type, out});
        offset += bytes;
      }
    }
    quantizer.writeValues(work.model, jobs, toSlot, task);
    connection.send({{"parts", std::move(pieces)}});
  }

  std::uint64_t modelId;
  DeviceOptions deviceOptions;
  bool onGpu;
  std::int64_t slotBytes;
  std::optional<DeviceLoan> loan;
  Connection connection;  ///< After the loan, whose slot must outlive the process.
  bool started = false;

  std::uint64_t preparedId = 0;  ///< Of the model that `tensors` describe.
  std::vector<NetworkTensor> tensors;
  nlohmann::json listed;  ///< What the network was built from.
  NetworkInfo info;
};

RunnerVersions runnerVersions(Task& task) {
  RunnerVersions versions;
  Connection(1).ask({{"request", "versions"}}, task, [&](const nlohmann::json& reply) {
    versions = {reply.value("python", ""), reply.value("torch", ""),
                reply.value("transformers", ""), reply.value("gpu", "")};
  });
  return versions;
}

Runner::Runner(RunnerOptions options) : options_(options) {}

Runner::~Runner() = default;

const NetworkInfo& Runner::open(const ModelPointer& model, Quantizer& quantizer, Task& task) {
  const std::filesystem::path path = pathToRun(*model);
  if (process_ && !process_->serves(model->opened(), quantizer)) process_.reset();
  if (process_ && process_->preparedId == model->id()) return process_->info;

  std::vector<NetworkTensor> tensors = networkTensorsOf(*model);
  if (!process_) process_ = std::make_unique<Process>(model, quantizer);
  process_->preparedId = 0;
  process_->tensors = std::move(tensors);
  if (!process_->started) process_->start(options_, {model}, quantizer, task);
  process_->open({model}, path, quantizer, task);
  process_->preparedId = model->id();
  return process_->info;
}

void Runner::ask(nlohmann::json request, const Work& work, Quantizer& quantizer, Task& task,
                 const ReplySink& sink) {
  open(work.model, quantizer, task);
  for (std::size_t i = 0; !work.results.empty() && i < tensors().size(); ++i) {
    const ResultPointer& result = work.results[tensors()[i].prepared];
    if (!result || !result->assignment.scheme) continue;
    if (const Scheme& scheme = *result->assignment.scheme; quantizesInputs(scheme)) {
      const bool isFloat = scheme.type->format.coding == Coding::SmallFloat;
      request["quantized_inputs"].push_back(nlohmann::json::array({i, isFloat ? "float" : "int"}));
    }
  }
  process_->ask(std::move(request), work, quantizer, task, sink);
}

const std::vector<NetworkTensor>& Runner::tensors() const { return process_->tensors; }

Runner::Slot Runner::slot(std::int64_t bytes) const {
  if (bytes < 0 || bytes > process_->slotBytes) {
    throw FileError(process_->connection.python(), "the runner gives more than its slot holds");
  }
  const std::optional<DeviceLoan>& loan = process_->loan;
  if (loan && loan->slot) return {loan->slot.get(), true};
  return {process_->connection.slot().data(), false};
}

}  // namespace quantscope
