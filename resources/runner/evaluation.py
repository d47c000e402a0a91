"""Scores any quantization of a model on one input, against outputs that are computed once."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from channel import Message, Refusal
from divergence import divergences_of, normalized, relative_errors
from feed import type_name
from kind import TOKENS_IN_A_PASS
from network import Network
from overlap import describe_overlap
from rounded_cache import rounding_cache

MOST_KEPT_BYTES = 2 << 30  # Of the original's outputs, and at most a quarter of the memory.
MOST_DETAILED_ROWS = 2048
LEAST_AT_ONCE = 256
TOP = 5

# Float16 adds its own divergence, the floor. It serves where that stays below half a percent.
LEAST_FLOORS = 200


@dataclass
class Outputs:
    rows: torch.Tensor  # Normalized.
    states: list[torch.Tensor]


class Evaluation:
    def __init__(self, network: Network, source: Message) -> None:
        self.source = source
        self._network = network
        self._kind = network.kind
        self._channel = network.feed.channel
        self._names: dict[int, str] = {}
        self._kv_type = ""
        self._cut(TOKENS_IN_A_PASS)

    def _cut(self, at_once: int) -> None:
        self._at_once = at_once
        self._kept: dict[int, Outputs] = {}
        self._room = min(MOST_KEPT_BYTES, self._network.memory // 4)
        self._floor: float | None = None
        self._passages: dict[int, list[Any]] = {}
        original = self._network.module(quantized=False)
        self._batches = self._kind.scored_batches(self.source | {"at_once": at_once}, original)

    def overlap_with(self, calibration: str) -> str:
        scored = [one for batch in self._batches for one in batch.fingerprints]
        unit = {"text": "tokens", "sound": "recordings"}.get(self._kind.reads, self._kind.reads)
        return describe_overlap(scored, calibration, unit)

    def score(self, details: bool, kv_type: str = "") -> None:
        """Where a GPU's memory runs out, it starts again with smaller batches."""
        self._kv_type = kv_type
        while True:
            try:
                if not (self._may_use_halves() and self._score_in(torch.float16, details)):
                    self._score_in(torch.float32, details)
                return
            except torch.OutOfMemoryError:
                if self._at_once <= LEAST_AT_ONCE:
                    raise
            self._cut(self._at_once // 2)

    def _may_use_halves(self) -> bool:
        if self._network.feed.device.type != "cuda":
            return False
        if self._floor is None:
            before = self._original(0, torch.float32)
            after = self._run(0, False, torch.float16, depths=False)
            self._floor = divergences_of(before.rows, after.rows, self._kind.figure).mean().item()
        return self._floor < 0.01  # NaN where float16 overflows.

    def _score_in(self, dtype: torch.dtype, details: bool) -> bool:
        """False where `dtype` turns out too coarse."""
        done, rows, total = 0, 0, sum(batch.size for batch in self._batches)
        for index, batch in enumerate(self._batches):
            before = self._original(index, dtype)
            after = self._run(index, True, dtype, depths=details and index == 0)
            divergences = divergences_of(before.rows, after.rows, self._kind.figure)
            mean = divergences.mean()
            if not mean.isfinite():
                if dtype != torch.float32:
                    return False
                raise Refusal("weights", "gives NaN or infinite outputs with the quantized weights")
            coarse = dtype != torch.float32 and index == 0
            if coarse and mean < LEAST_FLOORS * (self._floor or 0) + 1e-12:
                return False
            done += batch.size
            self._channel.send(
                divergences=divergences.tolist(),
                **self._predictions(before.rows, after.rows, batch.labels),
                notices=batch.notices,
                first=index == 0,
                size=done,
                total=total,
                arithmetic=type_name(dtype),
            )
            self._channel.progress(done / total)
            if details and rows < MOST_DETAILED_ROWS:
                self._send_details(index, before, after)
            rows += len(divergences)
        return True

    def _run(self, index: int, quantized: bool, dtype: torch.dtype, depths: bool) -> Outputs:
        module = self._network.module(quantized, dtype)
        rounds = quantized and self._kv_type
        with rounding_cache(module, self._kv_type) if rounds else nullcontext():
            rows, states = self._kind.run(module, self._batches[index], depths)
        return Outputs(normalized(rows, self._kind.figure), [state.float() for state in states])

    def _original(self, index: int, dtype: torch.dtype) -> Outputs:
        """The first batch is in float32, and always kept. So are the others while there is room."""
        if index in self._kept:
            return self._kept[index]
        first = self._kept.get(0)
        keeps = first is None or self._room >= (
            first.rows.nbytes * self._batches[index].size // self._batches[0].size
        )
        outputs = self._run(index, False, torch.float32 if keeps else dtype, depths=index == 0)
        if (keeps or dtype == torch.float32) and outputs.rows.isnan().any():
            raise Refusal("model", "gives NaN or infinite outputs even with its own weights")
        if keeps:
            self._kept[index] = outputs
            self._room -= outputs.rows.nbytes
        return outputs

    def _predictions(
        self, before: torch.Tensor, after: torch.Tensor, labels: torch.Tensor | None
    ) -> Message:
        if self._kind.figure == "cosine":
            return {}
        columns = {"agreements": before.argmax(-1) == after.argmax(-1)}
        if labels is not None:
            columns["original_likelihoods"] = before.gather(-1, labels[:, None])[:, 0]
            columns["likelihoods"] = after.gather(-1, labels[:, None])[:, 0]
        return {name: column.tolist() for name, column in columns.items()}

    def _send_details(self, index: int, before: Outputs, after: Outputs) -> None:
        if index not in self._passages:
            passages = self._batches[index].passages()
            self._passages[index] = [[one.pieces, list(one.scored)] for one in passages]
        details: Message = {"passages": self._passages[index]}
        if after.states:
            details["state_errors"] = relative_errors(before.states, after.states)
        if self._kind.figure != "cosine":
            details |= {"original_top": self._top(before.rows), "top": self._top(after.rows)}
        self._channel.send(**details)

    def _top(self, rows: torch.Tensor) -> list[list[Any]]:
        logs, classes = rows.topk(min(TOP, rows.shape[1]))
        for index in set(classes.flatten().tolist()) - self._names.keys():
            self._names[index] = self._kind.class_name(index)
        return [
            [(self._names[index], share) for index, share in zip(*row, strict=True)]
            for row in zip(
                classes.tolist(), logs.double().exp().round(decimals=5).tolist(), strict=True
            )
        ]
