"""What the kinds have in common that read a folder of pictures or of sound."""

import importlib
import os
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch
from channel import Message, Refusal, first_line
from kind import Batch, Kind
from overlap import fingerprint_of_values

SUFFIXES = {
    "pictures": (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    "sound": (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff"),
}
MOST_ENTRIES = 200_000

Item = tuple[str, Any]  # A file's name within the folder, and what it holds.


def files_in(folder: Path) -> Iterator[Path]:
    """With those of its subfolders, but without hidden ones."""

    def refuse(error: OSError) -> None:
        raise Refusal("text", f"cannot be read: {error}")

    entries = 0
    for parent, folders, names in os.walk(folder, onerror=refuse):
        if (entries := entries + len(folders) + len(names)) > MOST_ENTRIES:
            raise Refusal("text", f"has more than {MOST_ENTRIES:,} files; give a part of it")
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def name_in(folder: Path, file: Path) -> str:
    return os.fsencode(file.relative_to(folder)).decode(errors="replace")


def library(module: str, package: str) -> Any:
    """Imported late, since a user's own environment needs it only for such a model."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cause = f"needs the package {package}, which the runner's Python lacks"
        raise Refusal("model", cause) from error


class MediaKind(Kind):
    most_files: ClassVar[int]  # All are kept in memory, ready for the network.
    files_in_a_pass: ClassVar[int]

    @abstractmethod
    def read(self, file: Path) -> Any:
        """Raises anything but a Refusal if the file is at fault."""

    @abstractmethod
    def made_up(self) -> list[Any]:
        """What `read` could have given, for a trial."""

    @abstractmethod
    def batch_of(self, items: list[Item], original: Any) -> Batch: ...

    def scored_batches(self, source: Message, original: Any) -> list[Batch]:
        if not source.get("folder"):
            remedy = "give a folder of that, as with --inputs, or --calibrate-on for an export"
            raise Refusal("model", f"reads {self.reads}; {remedy}")
        folder = Path(source["folder"])
        files, notices = self._chosen_in(folder, min(source["tokens"], self.most_files))
        step = self.files_in_a_pass
        quick = max(1, step // 4) if original.device.type == "cpu" else step
        groups = [files[:quick], *(files[at : at + step] for at in range(quick, len(files), step))]
        batches = []
        for group in groups:
            items = [self._item(folder, file) for file in group]
            batches.append(self.batch_of(items, original))
            batches[-1].fingerprints = [fingerprint_of_values(values) for _, values in items]
        batches[0].notices = notices
        return batches

    def trial_batches(self, text: str, original: Any) -> list[Batch]:
        items, step = [("", one) for one in self.made_up()], self.files_in_a_pass
        return [self.batch_of(items[at : at + step], original) for at in range(0, len(items), step)]

    def _item(self, folder: Path, file: Path) -> Item:
        name = name_in(folder, file)
        try:
            if not file.is_file() or file.stat().st_size == 0:
                raise ValueError("it is empty, or no file")
            return name, self.read(file)
        except (Refusal, MemoryError):
            raise
        except Exception as error:  # Decoders raise all kinds.
            cause = f"has the file {name!r}, which cannot be used: {first_line(error)}"
            raise Refusal("text", cause) from error

    def _chosen_in(self, folder: Path, most: int) -> tuple[list[Path], list[str]]:
        """Evenly spread, since a folder is often sorted by class or speaker."""
        suffixes = SUFFIXES[self.reads]
        files = sorted(files_in(folder))
        fitting = [file for file in files if file.suffix.lower() in suffixes]
        others = [name_in(folder, file) for file in files if file.suffix.lower() not in suffixes]
        if not fitting:
            found = f"only other files, such as {others[0]!r}" if others else "no files"
            wanted = f"{self.reads} ({', '.join(suffixes)})"
            raise Refusal("text", f"holds {found}, and the model reads {wanted}")
        notices = []
        if others:
            notices.append(
                f"files that are not {self.reads} are left out: {len(others):,}, "
                f"such as {others[0]!r}"
            )
        if len(fitting) > most:
            notices.append(f"{most:,} of the {len(fitting):,} files are run, evenly spread")
            fitting = [fitting[index * len(fitting) // most] for index in range(most)]
        return fitting, notices


def typed_for(module: Any, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {
        name: tensor.to(module.dtype) if tensor.is_floating_point() else tensor
        for name, tensor in inputs.items()
    }
