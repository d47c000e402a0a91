"""Image classifiers."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy
import torch
from kind import Batch, class_logits, label_of, whole_passages
from media import Item, MediaKind, library, typed_for
from model_files import ModelFiles
from transformers.models.auto.image_processing_auto import AutoImageProcessor

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")  # Some of Pillow's others start programs.


class ImageClassifier(MediaKind):
    name = "image classifier"
    unit = "picture"
    reads = "pictures"
    most_files = 512
    files_in_a_pass = 16

    @staticmethod
    def class_for(files: ModelFiles) -> Any:
        return files.class_of("AutoModelForImageClassification")

    def read(self, file: Path) -> Any:
        images, operations = library("PIL.Image", "pillow"), library("PIL.ImageOps", "pillow")
        try:
            with images.open(file, formats=FORMATS) as stored:
                picture = operations.exif_transpose(stored)
        except images.UnidentifiedImageError as error:
            raise ValueError("it is no picture") from error
        if picture.mode.startswith("I;16"):  # Converting would turn all above 255 white.
            picture = images.fromarray((numpy.asarray(picture) >> 8).astype(numpy.uint8))
        return self._pixels_of(picture)

    def made_up(self) -> list[Any]:
        images = library("PIL.Image", "pillow")
        patches = numpy.random.default_rng(0).integers(0, 256, (5, 12, 12, 3), numpy.uint8)
        return [self._pixels_of(images.fromarray(one).resize((256, 256))) for one in patches]

    def batch_of(self, items: list[Item], original: Any) -> Batch:
        names, pixels = zip(*items, strict=True)
        inputs = {"pixel_values": torch.cat(pixels).to(original.device)}
        return Batch(inputs, len(items), whole_passages(names))

    def run(self, module: Any, batch: Batch, depths: bool) -> tuple[torch.Tensor, list[Any]]:
        output = module(**typed_for(module, batch.inputs), output_hidden_states=depths)
        states = [
            (state[0].flatten(1).T if state.dim() == 4 else state[0]).clone()  # Channels last.
            for state in output.hidden_states or []
        ]
        return class_logits(output.logits, self.config), states

    def class_name(self, index: int) -> str:
        return label_of(index, self.config)

    @cached_property
    def _processor(self) -> Any:
        return self.files.load(AutoImageProcessor, "preprocessor_config.json")

    def _pixels_of(self, picture: Any) -> Any:
        mode = "L" if getattr(self.config, "num_channels", 3) == 1 else "RGB"
        return self._processor(picture.convert(mode), return_tensors="pt")["pixel_values"]
