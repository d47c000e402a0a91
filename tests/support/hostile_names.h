#pragma once

#include <string>
#include <vector>

namespace quantscope::test {

/// Tensor names that would act, were they taken for markup, a formula, an escape or a command.
inline std::vector<std::string> hostileNames() {
  return {"<script>alert(1)</script>.weight",
          "</title></text></svg><img src=x onerror=alert(1)>",
          "\" onmouseover='alert(1)' &amp; <b>",
          "=1+2",
          " @SUM(A1)",
          "-2+3",
          "a;=1+2,\"b\"",
          "\t+line\r\nbreak",
          "\x1b[2J\x1b]0;title\x07",
          "$(echo x) `y` 'z' [*?]"};
}

}  // namespace quantscope::test
