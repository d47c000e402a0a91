#include <engine/engine.h>

#include <cstdio>

int main(int argc, char** argv) try {
  using namespace quantscope;
  const auto model = argc > 1 ? openModel(argv[1]) : openSampleModel();
  Quantizer quantizer;
  Task task;
  const ExportPlan done = exportModel(quantizer, model, {parseScheme("int4")}, {"int4.h5"}, task);
  std::printf("%.2f bits per weight\n", done.totals.bitsPerWeight);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
