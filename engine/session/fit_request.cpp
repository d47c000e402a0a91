#include "engine/session/fit_request.h"

#include "engine/kv/runtime_types.h"
#include "engine/session/evaluate_request.h"

namespace quantscope {

MemorySplit FitDeviceRequest::operator()(Quantizer& quantizer, Task& task) const {
  const ModelPointer& model = planner->model();
  if (const std::string reason = budgetRefusal(*model, {.bytes = memory}); !reason.empty()) {
    throw BudgetError(reason);
  }
  const KvShape shape = kvShapeOf(*model);
  const Target* target = runner ? targetNamed(model->preparation.target) : nullptr;
  std::vector<CacheOption> caches;
  for (const KvType* type : kvTypesToTry(target ? target->runtimes : "", shape)) {
    caches.push_back({type, kvCacheBytes(shape, context, *type)});
  }
  if (!runner) return splitMemory(*planner, memory, caches);

  constexpr std::int64_t kRun = 1000;
  task.expect((std::ssize(caches) + 1) * kRun);
  for (CacheOption& cache : caches) {
    ScoredInput rounded = input;
    rounded.kvType = cache.type->name;
    Task running = task.part(kRun);
    const auto before = known.find(rounded.kvType);
    cache.damage =
        before != known.end()
            ? before->second
            : Evaluator(*runner, rounded)(model, {}, quantizer, running).quality.divergence;
    running.advance(0);
  }

  // The damage is measured and the loss predicted, so one plan is run to bring them to one scale.
  // To refine it would take too long, but such a prediction has a calibration behind it.
  MemorySplit split = splitMemory(*planner, memory, caches);
  Task running = task.part(kRun);
  if (!planner->expectsFeedback()) {
    const Plan plan = planner->plan(split.budget());
    const Quality quality =
        EvaluateRequest{runner, model, plan.recipe, input}(quantizer, running).evaluation.quality;
    split =
        splitMemory(*planner, memory, caches, {plan.cost.loss, quality.divergence, quality.figure});
  }
  running.advance(0);
  return split;
}

}  // namespace quantscope
