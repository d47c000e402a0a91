"""GGUF files of under three bits beside llama-quantize's of the same size, by llama-perplexity.

The model writes its calibration text, and llama-quantize gets the importance of the same run.
The cases are named as `planned-IQ2_M`. llama.cpp also answers a question from each of our files.
"""

from dataclasses import dataclass, field

import llama_cpp
from bench import Table
from refining import LARGE, SMALL, Subject, contest, gguf_table

PRESETS = "IQ2_M", "IQ3_XXS"
LEAST_PLANNED_GAIN = 0.5
QUESTION, ANSWER = "What is the capital of France?", "Paris"


@dataclass
class Asked(Subject):
    """Each of our files answers the question before it is judged, and removed."""

    case: str = ""
    answers: dict[str, str] = field(default_factory=dict)

    def refined(self, preset, *options):
        self.case = f"refined-{preset}"
        return super().refined(preset, *options)

    def planned(self, preset):
        self.case = f"planned-{preset}"
        return super().planned(preset)

    def judge(self, gguf):
        if gguf.name != "theirs.gguf":
            answer = llama_cpp.generate(self.bench, gguf, QUESTION, 32, chat=True)
            self.answers[self.case] = " ".join(answer.split())
        return super().judge(gguf)


def run(bench):
    divergences = gguf_table()
    answers = Table(f"llama.cpp, asked: {QUESTION}", ["Model", "Case", "Answer"])
    # Few of the small model's rows take blocks of 256, so it only rehearses.
    for repository in bench.chosen([SMALL, LARGE] if bench.quick or bench.models else [LARGE]):
        subject = Asked(bench, repository)
        target = LEAST_PLANNED_GAIN if repository == LARGE else None
        methods = {"refined": (subject.refined, None), "planned": (subject.planned, target)}
        for preset in PRESETS:
            contest(divergences, subject, preset, methods)
        for case, answer in subject.answers.items():
            answers.add(subject.name, case, answer, passed=ANSWER in answer)
    yield divergences
    if answers.rows:
        yield answers
