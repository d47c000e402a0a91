// A project's file. Whatever is read must be written and read again as the same work.

#include <cstdlib>

#include "engine/saved/project_file.h"
#include "tests/fuzz/harness.h"

namespace quantscope::fuzz {

void test(Input input) {
  ProjectFile file(save(input));
  const Project project = file.read();
  file.write(project);
  const Project again = file.read();
  if (again.work.setting.recipe != project.work.setting.recipe || again.view != project.view) {
    std::abort();
  }
}

}  // namespace quantscope::fuzz
