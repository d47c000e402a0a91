#pragma once

#include <string>

namespace quantscope::hub {

/// How to reach the Hub, from the variables and the file that huggingface_hub reads.
struct Access {
  std::string endpoint;  ///< Without a final slash.
  std::string token;     ///< Empty if there is none.
};

/// Throws FileError, which names `subject` if the Hub is switched off.
Access accessFor(const std::string& subject);

/// `HF_ENDPOINT`, or the Hub itself.
std::string endpoint();

}  // namespace quantscope::hub
