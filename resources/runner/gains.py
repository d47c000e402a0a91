"""Estimates what error feedback will leave of each tensor's loss, without quantizing anything.

With H = L·D·Lᵀ, feedback turns rounding errors r into weight errors r·L⁻¹. So random r tell the
loss under any other Hessian. The pivots D alone would tell that on the calibration's own tokens,
which flatters a layer with few of them. Here L comes from some tokens and the rest judge it.
"""

from collections import defaultdict

import torch
from hessians import Hessian, Hessians
from network import Network
from uses import Use

FITTED = 0.75  # The part of each batch's tokens that L comes from.
PROBES = 128  # Rows of random errors.
LEAST_DAMPING, DAMPING_PER_SCARCITY = 0.02, 0.2  # As in the engine's tensor_refiner.cpp.
LEAST_SHARE = 0.01  # Clipped values keep some loss, however alike the inputs are.


class SplitHessian(Hessian):
    def __init__(self, size: int, device: torch.device, fed_by: Use) -> None:
        super().__init__(size, device, fed_by)
        self.held_out = Hessian(size, device, fed_by)

    def add(self, rows: torch.Tensor, weights: torch.Tensor | None) -> None:
        cut = round(FITTED * len(rows))
        for part, add in ((slice(cut), super().add), (slice(cut, None), self.held_out.add)):
            if len(rows[part]):  # An expert may get a single token.
                add(rows[part], None if weights is None else weights[part])

    def losses(self) -> torch.Tensor:
        """On the held-out tokens: that of plain rounding, and of feedback. Only once."""
        damped = self.take()
        diagonal, order = damped.diagonal().sort(stable=True)
        for axis in (0, 1):  # For both at once, CUDA would store two indices for each element.
            damped = damped.index_select(axis, order)
        own = LEAST_DAMPING + DAMPING_PER_SCARCITY * len(order) / max(self.tokens(), 1)
        damped.diagonal().add_(own * diagonal + LEAST_DAMPING * diagonal.mean())
        factor, failed = torch.linalg.cholesky_ex(damped)
        del damped
        factor /= factor.diagonal().clone()

        # A search for scales spares the large inputs. The power was chosen on SmolLM2-135M.
        variances = (1 + diagonal / diagonal.mean()).rsqrt()
        signs = torch.randint(2, (PROBES, len(order)), generator=torch.Generator().manual_seed(0))
        residuals = (2 * signs.to(order.device) - 1) * variances.sqrt()
        errors = torch.linalg.solve_triangular(factor, residuals, upper=False, left=False)
        errors = errors[:, order.argsort()]
        judge = self.held_out.take()
        plain = judge.diagonal()[order] @ variances
        losses = torch.stack([plain, (errors @ judge * errors).sum() / PROBES]).cpu().double()
        return losses if not failed and losses.isfinite().all() else torch.zeros_like(losses)


class Gains(Hessians):
    """Sends each tensor's share in place of its Hessians. A stack's experts count by their loss."""

    kind = SplitHessian

    def __init__(self, network: Network, calibration: str, wanted: list[int]) -> None:
        super().__init__(network, calibration, wanted)
        self._wanted = len(wanted)
        self._losses: dict[int, torch.Tensor] = defaultdict(lambda: torch.zeros(2).double())

    def _take(self, hessian: Hessian) -> None:
        assert isinstance(hessian, SplitHessian)
        losses = hessian.losses()
        for tensor, _ in hessian.matrices:
            self._losses[tensor] += losses

    def _finish(self, tensors: list[int]) -> None:
        shares = []
        for tensor in tensors:
            plain, refined = self._losses.pop(tensor).tolist()
            shares.append((tensor, min(max(refined / plain, LEAST_SHARE), 1) if plain > 0 else 1))
        self._feed.channel.send(shares=shares)
        self._feed.channel.progress(1 - len(self._gatherer.wanted) / self._wanted)
