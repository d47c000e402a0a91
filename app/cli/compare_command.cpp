#include "app/cli/declarer.h"
#include "app/cli/sharing.h"

namespace quantscope::cli {
namespace {

struct Operands {
  std::filesystem::path original;
  std::filesystem::path other;
};

void runCompare(const Operands& operands, Options options) {
  options.model = operands.original;
  options.device.choice = DeviceChoice::Cpu;  // Reading the two files is most of the work.
  showAnalysis(options, comparisonOf(options, operands.other));
}

}  // namespace

void declareCompare(Declarer& declarer) {
  const auto operands = std::make_shared<Operands>();
  declarer.begin("compare", [operands](const Options& options) { runCompare(*operands, options); },
                 "Show the error of a quantized file against its original",
                 {"model-folder model-Q4_K_M.gguf", "model-folder model-nf4-folder --json",
                  "model-F16.gguf model-Q4_K_M.gguf --imatrix imatrix.gguf -o comparison.h5"});
  declarer.takeOperand("ORIGINAL", "The model as it was: a file, a folder or a cached org/name",
                       [operands](const std::string& path) { operands->original = path; });
  declarer.takeOperand("OTHER", "What was made of it, in any format that can be opened",
                       [operands](const std::string& path) { operands->other = path; });
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
  declarer.takeOutput("Also save the comparison, as FILE.h5, for the window to open", false);
}

}  // namespace quantscope::cli
