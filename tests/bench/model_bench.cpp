// Times whole analyses and an export of a model that is in the page cache, each beside its ceiling.
// make_model.py writes a large one. With --stop it times how soon each kind of work stops instead.
//
//   model-bench MODEL [--cpu] [--stream | --stop] [--export FOLDER]

#include <fmt/core.h>
#include <sys/resource.h>
#include <tbb/parallel_for.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "engine/export/export.h"
#include "engine/planner/planner.h"
#include "engine/platform/output_file.h"
#include "engine/session/export_setup.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
#include "kernels/device.h"
#include "kernels/platform/stop_point.h"
#include "tests/bench/timing.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kRounds = 3;
constexpr std::int64_t kMebibyte = 1 << 20;
constexpr std::int64_t kBufferBytes = 64 * kMebibyte;

double gigabytes(std::int64_t bytes) { return static_cast<double>(bytes) / 1e9; }

/// It remembers no results, so that each analysis does all its work.
Quantizer forgetful(DeviceOptions options) {
  DeviceSetup setup;
  setup.limitsFor = [](const Backend& backend, int threads) {
    WorkLimits limits = defaultLimits(backend, threads);
    limits.resultBytes = 0;
    return limits;
  };
  return Quantizer(options, setup);
}

Totals analyze(Quantizer& quantizer, const ModelPointer& model, const std::string& scheme) {
  Task task;
  return totalsOf(*model, quantizer.analyze(model, {parseChoice(scheme)}, task));
}

struct Ceilings {
  double reading = 0;  ///< Every tensor, on all threads.
  double sending = 0;  ///< As many bytes, from pinned memory to the device.
  double readingWhileSending = 0;

  double slower() const { return std::max(reading, sending); }
};

Ceilings ceilingsOf(const PreparedModel& model, Backend& backend) {
  std::vector<std::pair<std::size_t, std::int64_t>> pieces;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    for (std::int64_t at = 0; at < model.tensors()[i].readableBytes(); at += kMebibyte)
      pieces.emplace_back(i, at);
  }
  const Buffer staging = backend.allocateStaging(4 * kBufferBytes);
  const auto readAll = [&] {
    tbb::parallel_for(std::size_t{0}, pieces.size(), [&](std::size_t i) {
      const auto [tensor, at] = pieces[i];
      std::byte* to = staging.get() + static_cast<std::int64_t>(i) * kMebibyte % (4 * kBufferBytes);
      model.read(tensor, at,
                 {to, to + std::min(kMebibyte, model.tensors()[tensor].readableBytes() - at)});
    });
  };
  Ceilings ceilings{.reading = medianSeconds(1, readAll)};
  if (!backend.hasOwnMemory()) return ceilings;

  const Buffer device = backend.tryAllocate(kBufferBytes);
  const auto send = [&] { backend.copy(device.get(), staging.get(), kBufferBytes); };
  ceilings.sending =
      medianSeconds(15, send) * gigabytes(model.originalBytes()) / gigabytes(kBufferBytes);
  const std::jthread sender([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) send();
  });
  ceilings.readingWhileSending = medianSeconds(1, readAll);
  return ceilings;
}

void timeResident(Quantizer& quantizer, const ModelPointer& model) {
  for (const char* scheme : {"int4", "kbit4"}) {
    Totals totals;
    const double seconds = medianSeconds(5, [&] { totals = analyze(quantizer, model, scheme); });
    fmt::print("{} again: {:.1f} ms, {:.2f} G weights/s\n", scheme, 1e3 * seconds,
               gigabytes(totals.statistics.count) / seconds);
  }
  fmt::print("sweep of 24 settings: {:.3f} s\n", secondsFor([&] {
               for (const int bits : {2, 3, 4, 5, 6, 8}) {
                 for (const int block : {32, 64, 128, 256})
                   analyze(quantizer, model, fmt::format("int{}:b{}", bits, block));
               }
             }));
}

void timeStreaming(const ModelPointer& model, const Totals& resident, double ceiling) {
  Quantizer quantizer =
      forgetful({.choice = DeviceChoice::Cuda, .gpuMemory = model->originalBytes() / 4});
  Totals totals;
  const double first = secondsFor([&] { totals = analyze(quantizer, model, "int4"); });
  const double again = secondsFor([&] { analyze(quantizer, model, "int4"); });
  const bool same = totals.statistics.errors == resident.statistics.errors &&
                    totals.statistics.codeUse == resident.statistics.codeUse;
  fmt::print(
      "in a quarter of the memory: {:.3f} s, {:.0f}% of the ceiling; again {:.3f} s; {} "
      "histograms\n",
      first, 100 * ceiling / first, again, same ? "the same" : "DIFFERENT");
}

ExportPlan exportPreset(Quantizer& quantizer, const ModelPointer& source, const fs::path& path,
                        Task& task) {
  const ModelPointer model = prepare(source, {"gguf"}, task);
  return exportModel(quantizer, model, presetRecipe("Q4_K_M", *model), {path}, task);
}

void writeAndSync(const fs::path& path, std::int64_t bytes) {
  const std::vector<std::byte> piece(16 * kMebibyte, std::byte{1});
  OutputFile file(path, false, {});
  file.reserve(bytes);
  for (std::int64_t at = 0; at < bytes; at += std::ssize(piece)) {
    file.write(at, std::span(piece).first(std::min(std::ssize(piece), bytes - at)));
  }
  file.commit();
}

/// A disk's speed wanders, so the two take turns.
void timeExport(DeviceOptions options, const ModelPointer& source, const fs::path& path,
                double reading) {
  const auto timeOnQuietDisk = [&](const auto& write) {
    ::sync();
    const double seconds = secondsFor(write);
    fs::remove(path);
    return seconds;
  };
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    Quantizer quantizer(options, setupForOneExport({parseChoice("q4_k")}));
    Task task;
    std::int64_t bytes = 0;
    const double exporting =
        timeOnQuietDisk([&] { bytes = exportPreset(quantizer, source, path, task).fileBytes; });
    const double writing = timeOnQuietDisk([&] { writeAndSync(path, bytes); });
    fmt::print("export as Q4_K_M: {:.2f} s; writing and syncing {:.2f} GB: {:.2f} s\n", exporting,
               gigabytes(bytes), writing);
    ratios.push_back(exporting / (reading + writing));
  }
  fmt::print("an export takes {:.2f} times reading and writing\n", medianOf(ratios));
}

/// The window's Stop waits for the next check, and then for the work to unwind. This finds the
/// longest time between checks, and stops the work near its end or after `kLongest`.
void timeStop(const std::string& name, const std::function<void(Task&)>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kLongest(3);
  const Clock::time_point start = Clock::now();
  std::mutex mutex;
  Clock::time_point checked = start;
  std::chrono::duration<double> longestGap{};
  bool stopped = false;
  const auto check = [&](Progress progress) {
    const std::scoped_lock lock(mutex);
    if (stopped) throw Cancelled();
    const Clock::time_point before = std::exchange(checked, Clock::now());
    longestGap = std::max<decltype(longestGap)>(longestGap, checked - before);
    stopped = checked - start > kLongest || 100 * progress.done > 98 * progress.total;
    if (stopped) throw Cancelled();
  };
  try {
    const StopScope stops([&] { check({}); });
    Task task({}, check);
    work(task);
    check({});
  } catch (const Cancelled&) {
    fmt::print("stopped after {:.1f} s of ",
               std::chrono::duration<double>(checked - start).count());
  }
  fmt::print("{}: at most {:.3f} s between checks, and {:.3f} s to unwind\n", name,
             longestGap.count(), std::chrono::duration<double>(Clock::now() - checked).count());
}

void timeStops(DeviceOptions options, const fs::path& source, const fs::path& output) {
  timeStop("opening", [&](Task&) { openModel(source); });
  const ModelPointer model = openModel(source);
  Quantizer quantizer(options);
  for (const char* scheme : {"int4", "iq1_m", "trellis3"}) {
    timeStop(scheme, [&](Task& task) { quantizer.analyze(model, {parseChoice(scheme)}, task); });
  }
  timeStop("planning", [&](Task& task) {
    const Planner planner(quantizer, model, {}, task, Planner::Presets::Skip, {});
  });
  if (output.empty()) return;
  timeStop("export", [&](Task& task) { exportPreset(quantizer, model, output, task); });
}

/// Only the first round loads kernels, as a command does.
Totals timeAnalyses(DeviceOptions options, const ModelPointer& model, Ceilings& ceilings) {
  Totals totals;
  for (int round = 0; round < kRounds; ++round) {
    Quantizer quantizer = forgetful(options);
    const bool onGpu = quantizer.device().whyCpu.empty();
    if (round == 0) {
      fmt::print("{}; {} tensors, {:.2f} GB\n", quantizer.device().name, model->tensors().size(),
                 gigabytes(model->originalBytes()));
    }
    ceilings = ceilingsOf(*model, *(onGpu ? makeCudaDevice() : makeCpuDevice()));
    const double first = secondsFor([&] { totals = analyze(quantizer, model, "int4"); });
    fmt::print(
        "reading on all threads: {:.3f} s; sending from pinned memory: {:.3f} s; reading while "
        "sending: {:.3f} s\nfirst analysis: {:.3f} s, {:.0f}% of the slower one's speed\n",
        ceilings.reading, ceilings.sending, ceilings.readingWhileSending, first,
        100 * ceilings.slower() / first);
    if (round == kRounds - 1) timeResident(quantizer, model);
  }
  return totals;
}

void run(std::vector<std::string> arguments) {
  const DeviceOptions options{std::erase(arguments, "--cpu") > 0 ? DeviceChoice::Cpu
                                                                 : DeviceChoice::Auto};
  const bool streams = std::erase(arguments, "--stream") > 0;
  const bool stops = std::erase(arguments, "--stop") > 0;
  const bool exports = arguments.size() == 3 && arguments[1] == "--export";
  if (arguments.size() != 1 && !exports)
    throw std::runtime_error("usage: MODEL [--cpu] [--stream | --stop] [--export FOLDER]");
  const fs::path output = exports ? fs::path(arguments[2]) / "model-bench.gguf" : "";
  if (stops) return timeStops(options, arguments.front(), output);

  const ModelPointer model = openModel(arguments.front());
  Ceilings ceilings;
  const Totals totals = timeAnalyses(options, model, ceilings);
  if (streams) timeStreaming(model, totals, ceilings.slower());
  if (exports) timeExport(options, model, output, ceilings.reading);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("peak host memory: {} MiB\n", usage.ru_maxrss / 1024);
}

}  // namespace
}  // namespace quantscope

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    quantscope::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "model-bench: %s\n", error.what());
    return 1;
  }
  return 0;
}
