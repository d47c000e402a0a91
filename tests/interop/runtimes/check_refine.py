"""Refined GGUF files beside llama-quantize's of the same size, by llama-perplexity.

The model writes its calibration text, and llama-quantize gets the importance of the same run.
The cases are named as `refined-Q4_K_M`. Seconds are those to calibrate, and then those of the rest.
"""

from refining import LARGE, MEDIUM, SMALL, Subject, contest, gguf_table

LEAST_GAINS = {SMALL: 0.45, MEDIUM: 0.45, LARGE: 0.3}
LEAST_PLANNED_GAIN = 0.5


def methods_for(subject):
    methods = {"refined": (subject.refined, LEAST_GAINS[subject.repository])}
    if not subject.bench.quick:
        methods["high"] = lambda preset: subject.refined(preset, "--effort", "high"), None
    if subject.repository == LARGE:
        methods["planned"] = subject.planned, LEAST_PLANNED_GAIN
    elif any("planned" in part for part in subject.bench.cases):
        methods["planned"] = subject.planned, None
    return methods


def run(bench):
    table = gguf_table()
    for repository in bench.chosen(LEAST_GAINS):
        subject = Subject(bench, repository)
        for preset in ("Q3_K_M", "Q4_K_M"):
            contest(table, subject, preset, methods_for(subject))
    yield table
