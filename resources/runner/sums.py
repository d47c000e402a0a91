"""What calibration adds up for each tensor of the checkpoint."""

import hashlib
import re
from collections import defaultdict

import torch

Tensors = dict[str, torch.Tensor]


class Sums:
    """Each member has a row for each expert. `rho` is the mean square of a row of weights."""

    def __init__(self, experts: int, inputs: int, device: torch.device) -> None:
        self.squares = torch.zeros(experts, inputs, device=device)
        self.counts = torch.zeros(experts, 1, device=device)
        self.fisher = torch.zeros(experts, inputs, device=device)  # Σ rho · gradient², over rows.
        self.rho: list[dict[int, torch.Tensor]] = [{} for _ in range(experts)]  # Σ rho, by part.
        self.samples: list[list[torch.Tensor]] = [[] for _ in range(experts)]
        self.table_rows = 0  # Not zero where rows are looked up.

    def entry(self, scored: int) -> Tensors:
        """`scored` counts the rows of outputs that the divergence is a mean over."""
        rho = torch.tensor([[float(sum(parts.values()))] for parts in self.rho])
        fisher = self.fisher.cpu() / (2 * scored * rho.clamp(min=1e-30))
        squares, counts = self.squares.cpu(), self.counts.cpu()
        if self.table_rows and not counts.any():  # Its input is one-hot, and as if even.
            counts = torch.full_like(counts, scored)
            squares = torch.full_like(squares, scored / self.table_rows)
        return {"in_sum2": squares, "counts": counts, "fisher": fisher}


def stack_of(name: str) -> str:
    """The same for single experts that a runtime would stack."""
    return re.sub(r"(experts\.(expert_)?)\d+", r"\1", name)


def fill_in_experts(entries: dict[str, Tensors], names: list[str]) -> int:
    """Counts an expert that no token reached as if one had, lest a plan take it for worthless.

    It gives the number of such matrices. `names` are all that the checkpoint has.
    """
    stacks = defaultdict(list)
    for name in names:
        stacks[stack_of(name)].append(name)
    unreached = 0
    for members in stacks.values():
        known = [entries[name] for name in members if name in entries]
        if not (tokens := sum(entry["counts"].sum() for entry in known)):
            continue
        of_one_token = sum(entry["fisher"].sum(0) for entry in known) / tokens
        for name in members:
            if name not in entries:
                entries[name] = {key: torch.zeros_like(like) for key, like in known[0].items()}
            idle = entries[name]["counts"][:, 0] == 0
            entries[name]["fisher"][idle] = of_one_token
            unreached += int(idle.sum())
    return unreached


def activations_of(layers: dict[str, Sums]) -> Tensors:
    """Layers with the same inputs share one tensor, whose name lists them."""
    alike: dict[tuple[bytes, tuple[int, ...]], tuple[list[str], torch.Tensor]] = {}
    for name, layer in layers.items():
        sizes = tuple(sum(map(len, parts)) for parts in layer.samples)
        if sum(sizes) > 0:
            rows = torch.cat([part for parts in layer.samples for part in parts])
            layer.samples.clear()
            digest = hashlib.sha256(rows.view(torch.uint8).numpy()).digest()
            alike.setdefault((digest, sizes), ([], rows))[0].append(name)
    tensors = {}
    for (_, sizes), (names, rows) in alike.items():
        tensors[",".join(names)] = rows
        if len(sizes) > 1:
            tensors[",".join(names) + ".batch_sizes"] = torch.tensor(sizes)
    return tensors
