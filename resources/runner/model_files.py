"""What a model has beside its weights: configs, a tokenizer and code, or a GGUF's header."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers
from channel import Message, Refusal, TrustNeeded, first_line
from transformers.dynamic_module_utils import get_class_from_dynamic_module

BESIDE_SOURCE = "give the folder that it was made from as the model, and this file as the other"

MAPPINGS = {
    "AutoModel": "MODEL_MAPPING",
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "AutoModelForCTC": "MODEL_FOR_CTC_MAPPING",
    "AutoModelForImageClassification": "MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING",
    "AutoModelForImageTextToText": "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "AutoModelForMaskedLM": "MODEL_FOR_MASKED_LM_MAPPING",
    "AutoModelForSeq2SeqLM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "AutoModelForSequenceClassification": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "AutoModelForSpeechSeq2Seq": "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING",
}


def encoding_of(file: Path) -> str:
    with file.open("rb") as stream:
        return json.detect_encoding(stream.read(4))


@contextmanager
def in_plain_utf8(folder: Path) -> Iterator[Path]:
    """The folder, or links to its files, since transformers takes no byte-order mark or UTF-16."""
    encodings = {file: encoding_of(file) for file in folder.glob("*.json") if file.is_file()}
    if set(encodings.values()) <= {"utf-8"}:
        yield folder
        return
    with tempfile.TemporaryDirectory() as links:
        for file in folder.iterdir():
            if (encoding := encodings.get(file, "utf-8")) == "utf-8":
                Path(links, file.name).symlink_to(file.absolute())
            else:
                Path(links, file.name).write_text(file.read_text(encoding, "replace"), "utf-8")
        yield Path(links)


class ModelFiles:
    """All that transformers reads of a model goes through here, and so does the user's consent."""

    def __init__(self, path: str, trusts_code: bool) -> None:
        self.path = Path(path)
        self.is_gguf = self.path.is_file()
        self.trusts_code = trusts_code

    @cached_property
    def config(self) -> Any:
        try:
            values, _ = self._read(transformers.PretrainedConfig.get_config_dict)
        except (ValueError, KeyError, ImportError) as error:
            if not self.is_gguf:
                raise
            raise gguf_refusal(first_line(error)) from error
        values.pop("quantization_config", None)  # The engine gives decoded values.
        code, model_type = values.get("auto_map", {}), values.get("model_type")
        if self.trusts_code and "AutoConfig" in code:
            return self._own_class(code["AutoConfig"]).from_dict(values)
        if model_type in transformers.CONFIG_MAPPING:
            return transformers.CONFIG_MAPPING[model_type].from_dict(values)
        cause = (
            f"cannot be run: transformers {transformers.__version__} does not know the "
            f"architecture {model_type!r}"
        )
        raise TrustNeeded(cause) if code and not self.trusts_code else Refusal("model", cause)

    @property
    def has_barred_code(self) -> bool:
        """Whether its config names code of its own, which may not run."""
        return bool(getattr(self.config, "auto_map", None)) and not self.trusts_code

    def misfit(self, subject: str, cause: str) -> Refusal:
        """For a checkpoint that transformers' own classes do not fit."""
        return TrustNeeded(cause) if self.has_barred_code else Refusal(subject, cause)

    def load(self, auto: Any, what: str) -> Any:
        """The tokenizer or preprocessor that the class `auto` of transformers finds."""
        try:
            return self._read(auto.from_pretrained, trust_remote_code=self.trusts_code)
        except Exception as error:  # Their parsers raise all kinds.
            cause = f"has no {what} that can be used"
            if "trust_remote_code" in str(error) and not self.trusts_code:
                raise TrustNeeded(cause) from error
            raise Refusal("model", f"{cause}: {first_line(error)}") from error

    def settings(self, name: str) -> Any:
        """One of the folder's JSON files. It is empty if there is none."""
        if not (self.path / name).is_file():
            return Message()
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise Refusal("model", f"has a damaged {name}: {error}") from error

    @property
    def saved_from(self) -> list[Any]:
        """The classes that its config names, as far as transformers has them."""
        names = self.config.architectures or []
        return [getattr(transformers, name) for name in names if hasattr(transformers, name)]

    def class_of(self, auto: str, declared: bool = True) -> Any:
        """What the class `auto` of transformers would build, or None.

        An architecture has a class for each task. With `declared`, only the checkpoint's counts.
        """
        names = self.config.architectures if declared else None
        own = getattr(self.config, "auto_map", {}).get(auto)
        if self.trusts_code and own and (not names or own.rpartition(".")[2] in names):
            return self._own_class(own)
        found = getattr(transformers, MAPPINGS[auto]).get(type(self.config), ())
        classes = found if isinstance(found, tuple) else (found,)
        wanted = self.saved_from if declared else []
        return next((one for one in classes if not wanted or one in wanted), None)

    def _own_class(self, reference: str) -> Any:
        return get_class_from_dynamic_module(reference, self.path, local_files_only=True)

    def _read(self, reader: Any, **options: Any) -> Any:
        if not self.is_gguf:
            with in_plain_utf8(self.path) as folder:
                return reader(folder, local_files_only=True, **options)
        with tempfile.TemporaryDirectory() as empty:  # Its neighbours may be another model's.
            return reader(empty, gguf_file=str(self.path), local_files_only=True, **options)


def gguf_refusal(cause: str) -> Refusal:
    version = transformers.__version__
    return Refusal(
        "model",
        f"is a GGUF that cannot be run with transformers {version} ({cause.rstrip('.')}); "
        + BESIDE_SOURCE,
    )
