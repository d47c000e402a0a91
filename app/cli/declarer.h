#pragma once

#include <functional>
#include <string>
#include <vector>

#include "app/cli/options.h"

namespace quantscope::cli {

/// Lets a command declare itself without the parser's large headers. Each `take` adds to the
/// command begun last. A setter refuses a value with UsageError or std::invalid_argument.
class Declarer {
 public:
  using Setter = std::function<void(const std::string&)>;

  virtual ~Declarer() = default;

  /// Every command takes --json. `examples` are what follows the command's name.
  virtual void begin(const std::string& name, Command run, const std::string& summary,
                     const std::vector<std::string>& examples) = 0;

  /// MODEL or --sample, under another name if the command has two models.
  virtual void takeModel(const std::string& name) = 0;
  /// One of several models, which are all required.
  virtual void takeModelOperand(const std::string& name, const std::string& help,
                                const Setter& set) = 0;
  virtual void takeTensor() = 0;
  virtual void takeRecipe() = 0;
  virtual void takeTarget() = 0;
  virtual void takeCalibration() = 0;
  /// `--calibrate` and `--calibrate-on`, after the above.
  virtual void takeOwnCalibration() = 0;
  /// With `--text` and `--inputs`, for the check of error feedback.
  virtual void takeRounding() = 0;
  void takeDevice() { takeDeviceWith("auto (default), cuda or cpu"); }
  virtual void takeDeviceWith(const std::string& backendHelp) = 0;
  virtual void takeTrust() = 0;
  virtual void takeHistograms() = 0;
  virtual void takeOutput(const std::string& help, bool required) = 0;

  virtual void takeOperand(const std::string& name, const std::string& help, const Setter& set) = 0;
  virtual void takeOption(const std::string& name, const std::string& placeholder,
                          const std::string& help, const Setter& set) = 0;
  virtual void takeFlag(const std::string& name, const std::string& help,
                        const std::function<void()>& set) = 0;

  /// The values that a shell offers for an option that is taken already.
  virtual void suggest(const std::string& option, std::vector<std::string> values) = 0;

  /// These relate two options that are taken already.
  virtual void needs(const std::string& option, const std::string& other) = 0;
  virtual void excludes(const std::string& option, const std::string& other) = 0;
};

}  // namespace quantscope::cli
