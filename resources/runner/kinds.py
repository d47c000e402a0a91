"""The kinds of model that can be run."""

from typing import Any

from channel import Refusal
from kind import Kind
from language import LanguageModel

KINDS: tuple[type[Kind], ...] = (LanguageModel,)


def kind_of(folder: str, config: Any) -> Kind:
    for kind in KINDS:
        if module_class := kind.class_for(config):
            return kind(folder, config, module_class)
    name = (config.architectures or [config.model_type])[0]
    raise Refusal("model", f"is a {name}, and no figure is known for that kind of model")
