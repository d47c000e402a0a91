"""Speech recognizers: those with a decoder, such as Whisper, and those that label frames (CTC)."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy
import torch
import transformers
from encoder_decoder import Writer, decoder_states
from kind import Batch, Passage
from media import Item, MediaKind, library, typed_for
from model_files import ModelFiles
from tokens import load_tokenizer, name_of_token

LONGEST_SECONDS = 30
SHORTEST_SECONDS = 0.1
LONGEST_TRANSCRIPT = 128
FRAMES_BY_DEPTH = 128


def resampled(samples: Any, rate: int, wanted: int) -> Any:
    """By cutting or padding the spectrum, which leaves no aliases."""
    if rate == wanted:
        return samples
    count = round(len(samples) * wanted / rate)
    return numpy.fft.irfft(numpy.fft.rfft(samples), count) * (count / len(samples))


def first_frames(states: Any) -> list[torch.Tensor]:
    return [state[0, :FRAMES_BY_DEPTH].clone() for state in states or []]


class SpeechKind(MediaKind):
    name = "speech model"
    reads = "sound"
    most_files = 128

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.files)

    @cached_property
    def extractor(self) -> Any:
        return self.files.load(transformers.AutoFeatureExtractor, "preprocessor_config.json")

    def read(self, file: Path) -> Any:
        soundfile = library("soundfile", "soundfile")
        try:
            with soundfile.SoundFile(bytes(file)) as sound:
                rate = sound.samplerate
                channels = sound.read(LONGEST_SECONDS * rate, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string) from error
        if len(channels) < SHORTEST_SECONDS * rate:
            raise ValueError(f"it is shorter than {SHORTEST_SECONDS} seconds")
        if not numpy.isfinite(channels).all():
            raise ValueError("it has NaN or infinite samples")
        return resampled(channels.mean(1), rate, self.extractor.sampling_rate).astype("float32")

    def made_up(self) -> list[Any]:
        """Two seconds of a rising tone with overtones."""
        time = numpy.linspace(0, 2, 2 * self.extractor.sampling_rate, dtype="float32")
        return [0.1 * numpy.sin(700 * time + 200 * time**2) ** 7]

    def inputs_of(self, items: list[Item], device: torch.device) -> dict[str, torch.Tensor]:
        """Whisper's extractor pads to a fixed length by itself."""
        padding = {} if hasattr(self.extractor, "n_samples") else {"padding": True}
        recordings, rate = [samples for _, samples in items], self.extractor.sampling_rate
        inputs = self.extractor(recordings, sampling_rate=rate, return_tensors="pt", **padding)
        return dict(inputs.to(device))


class Transcriber(SpeechKind):
    files_in_a_pass = 8

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        has_decoder = files.config.is_encoder_decoder
        return files.class_of("AutoModelForSpeechSeq2Seq") if has_decoder else None

    def batch_of(self, items: list[Item], original: Any) -> Batch:
        inputs = typed_for(original, self.inputs_of(items, original.device))
        writer = Writer(self.files, self.tokenizer, LONGEST_TRANSCRIPT)
        return writer.batch_of(original, inputs, len(items), [name for name, _ in items])

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        inputs = typed_for(module, batch.inputs)
        output = module(**inputs, use_cache=False, output_hidden_states=depths)
        states = first_frames(output.encoder_hidden_states) + decoder_states(output, batch)
        return output.logits[batch.scored], states

    def class_name(self, index: int) -> str:
        return name_of_token(self.tokenizer, index)


class CtcModel(SpeechKind):
    unit = "frame"
    files_in_a_pass = 1  # Padding would change what wav2vec 2.0's first norm sees.
    unused = ("masked_spec_embed",)

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        return files.class_of("AutoModelForCTC")

    def batch_of(self, items: list[Item], original: Any) -> Batch:
        inputs = self.inputs_of(items, original.device)
        with torch.no_grad():
            heard = original(**typed_for(original, inputs)).logits[0].argmax(-1).tolist()
        pieces = [
            "·" if label in (before, self.config.pad_token_id) else self.class_name(label)
            for before, label in zip([None, *heard], heard, strict=False)
        ]
        passage = Passage([f"{items[0][0]} → ", *pieces], range(1, len(pieces) + 1))
        return Batch(inputs, 1, lambda: [passage])

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**typed_for(module, batch.inputs), output_hidden_states=depths)
        return output.logits[0], first_frames(output.hidden_states)

    def class_name(self, index: int) -> str:
        token = self.tokenizer.convert_ids_to_tokens(index)
        return " " if token == getattr(self.tokenizer, "word_delimiter_token", "") else str(token)
