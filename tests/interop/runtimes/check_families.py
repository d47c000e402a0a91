"""Every family of transformers that can be built small, exported to each folder format.

An export is refused with its cause, or it loads with no key missing or left over and gives the
outputs of the values that Quantscope decodes from it.
"""

import contextlib
import io
import multiprocessing
import os
import shutil
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from bench import Table

LEAST_FAMILIES = 100
LEAST_SHARE = 0.8

# One for each way in which a loader has departed from its checkpoints.
QUICK = """bart bert clip deepseek_v32 dinov2 falcon gemma3 gpt2 gpt_neox gpt_oss granitemoe llama
    llama4_text llava mamba mixtral nemotron_h phimoe qwen2_5_vl resnet t5 vit wav2vec2 whisper"""


def start_worker():
    # Some configs would ask the hub for a backbone or a kernel.
    os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "HF_DEACTIVATE_ASYNC_LOAD": "1"}
    warnings.simplefilter("ignore")


def try_family(scratch, family):
    """The verdicts by format and recipe, or None if the family does not work when built small."""
    import family_trial
    import tiny_models
    import transformers

    class_name = tiny_models.families()[family][1]
    home = scratch / family
    with contextlib.redirect_stderr(io.StringIO()), contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        try:
            kind = getattr(transformers, class_name)
            tiny_models.build(family, class_name).save_pretrained(home / "source")
            outputs = tiny_models.outputs_of(family_trial.load_whole(kind, home / "source"))
            assert outputs.isfinite().all() and outputs.std() > 0
        except Exception:
            return None
        return {
            (target, purpose): family_trial.verdict_on(
                kind, home / "source", home / "export", target, recipe
            )
            for target, recipes in family_trial.RECIPES.items()
            for purpose, recipe in recipes.items()
        }


def summary(verdicts, wanted):
    table = Table(
        f"{len(verdicts)} families in transformers",
        ["Format", "Recipe", "Load", "Only for vLLM", "Refused", "Broken"],
    )
    for target, purpose in next(iter(verdicts.values())):
        outcomes = [own[target, purpose].outcome for own in verdicts.values()]
        counts = [outcomes.count(kind) for kind in ("loads", "not named", "refused", "broken")]
        enough = len(verdicts) >= wanted and counts[0] >= LEAST_SHARE * len(verdicts)
        table.add(f"`{target}`", purpose, *counts, passed=enough and counts[-1] == 0)
    return table


def exceptions(verdicts):
    families = defaultdict(dict)
    for family, own in verdicts.items():
        for (target, _), verdict in own.items():
            if verdict.outcome != "loads":
                families[target, verdict.outcome, verdict.detail][family] = None
    table = Table("Exports that transformers does not load", ["Format", "Families", "Cause"])
    for (target, outcome, detail), names in sorted(families.items()):
        cause = f"{outcome}: {detail}"
        table.add(f"`{target}`", " ".join(names), cause, passed=outcome != "broken")
    return table


def run(bench):
    import tiny_models

    names = QUICK.split() if bench.quick else list(tiny_models.families())
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(bench.threads, context, start_worker) as pool:
        found = dict(zip(names, pool.map(partial(try_family, bench.scratch), names), strict=True))
    verdicts = {family: own for family, own in found.items() if own is not None}
    yield summary(verdicts, len(names) if bench.quick else LEAST_FAMILIES)
    yield exceptions(verdicts)
    if unbuilt := sorted(found.keys() - verdicts.keys()):
        table = Table("Families that do not run when built small", ["Families"])
        table.add(" ".join(unbuilt), passed=None)
        yield table
