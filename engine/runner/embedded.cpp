#include "engine/runner/embedded.h"

// Defines `function`, which gives the bytes of the file at `path`.
#define QUANTSCOPE_EMBED(function, path)                                               \
  asm(".pushsection .rodata\n"                                                         \
      "quantscope_" #function "_begin: .incbin \"" path                                \
      "\"\n"                                                                           \
      "quantscope_" #function                                                          \
      "_end:\n"                                                                        \
      ".popsection");                                                                  \
  extern "C" [[gnu::visibility("hidden")]] const char quantscope_##function##_begin[]; \
  extern "C" [[gnu::visibility("hidden")]] const char quantscope_##function##_end[];   \
  std::string_view quantscope::embedded::function() {                                  \
    return {quantscope_##function##_begin, quantscope_##function##_end};               \
  }

QUANTSCOPE_EMBED(runner, QUANTSCOPE_RUNNER_ARCHIVE)
QUANTSCOPE_EMBED(requirements, QUANTSCOPE_RUNNER_FOLDER "/requirements.txt")
QUANTSCOPE_EMBED(evaluationText, QUANTSCOPE_RUNNER_FOLDER "/evaluation.txt")
