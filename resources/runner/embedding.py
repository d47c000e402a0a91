"""Models that give a vector for a sentence, pooled as sentence-transformers would pool it."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import safetensors.torch
import torch
import transformers
from channel import Message, Refusal
from kind import Batch
from model_files import ModelFiles
from sentences import SentenceKind, first_states

Step = Callable[[torch.Tensor], torch.Tensor]

# Older folders have a flag for each mode. Several modes are joined in this order.
POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def pooled(states: torch.Tensor, mask: torch.Tensor, mode: str) -> torch.Tensor:
    """`mask` is 1 for a token and 0 for the padding that follows."""
    weights = mask[..., None].float()
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states), device=mask.device), mask.sum(1) - 1]
    if mode == "max":
        return states.masked_fill(weights == 0, -torch.inf).amax(1)
    if mode == "weightedmean":
        weights = weights * weights.cumsum(1)
    total = weights.sum(1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def stages_of(files: ModelFiles) -> list[tuple[str, str]]:
    """The class and the folder of each module of sentence-transformers."""
    return [(one["type"].rpartition(".")[2], one["path"]) for one in files.settings("modules.json")]


class EmbeddingModel(SentenceKind):
    name = "embedding model"
    figure = "cosine"

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        """Whatever head it was saved with, a folder that says how to pool is used so."""
        if "Pooling" not in dict(stages_of(files)):
            return None
        if files.config.model_type in ("t5", "mt5", "umt5"):
            return transformers.MODEL_FOR_TEXT_ENCODING_MAPPING[type(files.config)]
        return files.class_of("AutoModel", declared=False)

    @property
    def build_options(self) -> Message:
        """BERT's own pooler is not used, and many checkpoints lack it."""
        has_pooler = "add_pooling_layer" in inspect.signature(self.module_class).parameters
        return {"add_pooling_layer": False} if has_pooler else {}

    @property
    def longest_sentence(self) -> int:
        own = self.files.settings("sentence_bert_config.json").get("max_seq_length")
        return min(super().longest_sentence, own) if own else super().longest_sentence

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**batch.inputs, output_hidden_states=depths)
        states, mask = output.last_hidden_state.float(), batch.inputs["attention_mask"]
        vectors = torch.cat([pooled(states, mask, mode) for mode in self._modes], -1)
        for step in self._steps:
            vectors = step(vectors)
        return vectors, first_states(output.hidden_states, batch)

    @cached_property
    def _modes(self) -> list[str]:
        if (folder := dict(stages_of(self.files)).get("Pooling")) is None:
            return ["mean"]
        settings = self.files.settings(name := f"{folder}/config.json")
        modes = settings.get("pooling_mode") or [
            mode for mode, flag in POOLING_FLAGS.items() if settings.get(f"pooling_mode_{flag}")
        ]
        modes = [modes] if isinstance(modes, str) else modes
        if not modes or not set(modes) <= POOLING_FLAGS.keys():
            raise Refusal("model", f"has no {name} that names a known way to pool")
        return modes

    @cached_property
    def _steps(self) -> list[Step]:
        """What follows the pooling. Its weights are not the engine's, and stay as they are."""
        steps: list[Step] = []
        for stage, folder in stages_of(self.files):
            if stage == "Normalize":
                steps.append(torch.nn.functional.normalize)
            elif stage == "Dense":
                steps.append(self._dense_layer(folder))
            elif stage not in ("Transformer", "Pooling", "Dropout"):
                raise Refusal("model", f"has a {stage} in its modules.json, which cannot be run")
        return steps

    def _dense_layer(self, folder: str) -> Step:
        file = self.files.path / folder / "model.safetensors"
        if file.is_file():
            stored = safetensors.torch.load_file(file)
        elif (file := file.with_name("pytorch_model.bin")).is_file():
            stored = torch.load(file, map_location="cpu", weights_only=True)
        else:
            raise Refusal("model", f"lacks the weights of its module {folder}")
        weights = [stored[name] for name in ("linear.weight", "linear.bias") if name in stored]
        name = self.files.settings(f"{folder}/config.json").get("activation_function", "Tanh")
        activation = getattr(torch.nn, name.rpartition(".")[2])()
        linear = torch.nn.functional.linear
        return lambda vectors: activation(linear(vectors, *(one.to(vectors) for one in weights)))


class BareEncoder(EmbeddingModel):
    """A text model without a head, whose tokens are averaged."""

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        encoders = [one for one in files.saved_from if one.__name__.endswith("T5EncoderModel")]
        if encoders or files.config.is_encoder_decoder:
            return next(iter(encoders), None)
        found = files.class_of("AutoModel")
        reads_text = found and found.main_input_name == "input_ids" and not files.config.sub_configs
        return found if reads_text else None
