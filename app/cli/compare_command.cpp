#include "app/cli/commands.h"
#include "app/cli/sharing.h"

namespace quantscope::cli {
namespace {

struct CompareOptions {
  std::filesystem::path original;
  std::filesystem::path other;
};

void runCompare(const CompareOptions& request, Options options) {
  options.model = request.original;
  options.device.choice = DeviceChoice::Cpu;  // Reading the two files is most of the work.
  showAnalysis(options, comparisonOf(options, request.other), /*sweeps=*/true);
}

}  // namespace

void declareCompare(Declarer& declarer) {
  const auto request = std::make_shared<CompareOptions>();
  declarer.begin("compare", [request](const Options& options) { runCompare(*request, options); },
                 "Show the error of a quantized file against its original",
                 {"model-folder model-Q4_K_M.gguf", "model-folder model-nf4-folder --json",
                  "model-F16.gguf model-Q4_K_M.gguf --imatrix imatrix.gguf -o comparison.h5"});
  declarer.takeOperand("ORIGINAL", "The model as it was: a file, a folder or a cached org/name",
                       [request](const std::string& path) { request->original = path; });
  declarer.takeOperand("OTHER", "What was made of it, in any format that can be opened",
                       [request](const std::string& path) { request->other = path; });
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
  declarer.takeOutput("Also save the comparison, as FILE.h5, for the window to open", false);
}

}  // namespace quantscope::cli
