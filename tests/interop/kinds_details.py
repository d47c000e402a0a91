"""Prints what the window and a calibration would get of each MODEL=INPUT."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "resources/runner"))
from kinds import kind_of
from model_files import ModelFiles


def details_of(model, inputs):
    kind = kind_of(ModelFiles(model, trusts_code=False))
    module = kind.module_class.from_pretrained(model, **kind.build_options)
    source = {"folder": inputs} if Path(inputs).is_dir() else {"text": Path(inputs).read_text()}
    batch = kind.scored_batches(source | {"tokens": 100, "context": 0}, module)[0]
    rows, states = kind.run(module, batch, depths=True)
    rows.square().sum().backward()
    matrices = [one for one in module.parameters() if one.dim() > 1 and one.requires_grad]
    answers = []
    if kind.answers:
        kind.answer(module, "Hello", 5, answers.append)
    return {
        "rows": len(rows),
        "pieces": [one.pieces[place] for one in batch.passages() for place in one.scored],
        "depths": len(states),
        "likeliest": kind.class_name(int(rows[0].argmax())),
        "without_gradient": sum(one.grad is None for one in matrices),
        "answer_steps": len(answers),
    }


pairs = [case.split("=") for case in sys.argv[1:]]
print(json.dumps({model: details_of(model, inputs) for model, inputs in pairs}))
