#include "app/cli/commands.h"
#include "app/cli/sharing.h"

namespace quantscope::cli {

void declareCompare(Declarer& declarer) {
  const auto original = std::make_shared<std::filesystem::path>();
  const auto other = std::make_shared<std::filesystem::path>();
  const auto run = [original, other](Options options) {
    options.model = *original;
    options.device.choice = DeviceChoice::Cpu;  // Reading the two files is most of the work.
    showAnalysis(options, comparisonOf(options, *other), /*sweeps=*/true);
  };
  declarer.begin("compare", run, "Show the error of a quantized file against its original",
                 {"model-folder model-Q4_K_M.gguf", "model-folder model-nf4-folder --json",
                  "model-F16.gguf model-Q4_K_M.gguf --imatrix imatrix.gguf -o comparison.h5"});
  declarer.takeModelOperand("ORIGINAL", "The model as it was: a file, a folder or org/name",
                            [original](const std::string& path) { *original = path; });
  declarer.takeModelOperand("OTHER", "What was made of it, in any format that can be opened",
                            [other](const std::string& path) { *other = path; });
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
  declarer.takeOutput("Also save the comparison, as FILE.h5, for the window to open", false);
}

}  // namespace quantscope::cli
