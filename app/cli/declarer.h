#pragma once

#include <functional>
#include <string>
#include <vector>

#include "app/cli/options.h"

namespace quantscope::cli {

/// Lets a command declare itself without the parser's large headers. Each `take` adds to the
/// command begun last. A setter throws UsageError for a bad value.
class Declarer {
 public:
  using Setter = std::function<void(const std::string&)>;

  virtual ~Declarer() = default;

  /// Every command takes --json. `examples` are what follows the command's name.
  virtual void begin(const std::string& name, Command run, const std::string& summary,
                     const std::vector<std::string>& examples) = 0;

  /// MODEL or --sample, under another name if the command has two models.
  virtual void takeModel(const std::string& name) = 0;
  virtual void takeRecipe() = 0;
  virtual void takeTarget() = 0;
  virtual void takeCalibration() = 0;
  virtual void takeDevice() = 0;
  virtual void takeHistograms() = 0;
  virtual void takeOutput(const std::string& help, bool required) = 0;

  virtual void takeOperand(const std::string& name, const std::string& help, const Setter& set) = 0;
  virtual void takeOption(const std::string& name, const std::string& placeholder,
                          const std::string& help, const Setter& set) = 0;
  virtual void takeFlag(const std::string& name, const std::string& help,
                        const std::function<void()>& set) = 0;
};

/// Throws UsageError: OPTION takes WANTED, not 'VALUE'.
[[noreturn]] void reject(const std::string& option, const std::string& value,
                         const std::string& wanted);

void declarePlan(Declarer& declarer);
void declareKvCache(Declarer& declarer);
void declareCompare(Declarer& declarer);
void declareReport(Declarer& declarer);

}  // namespace quantscope::cli
