"""How far each row of a quantized model's outputs lies from the original's."""

import torch

ELEMENTS_AT_ONCE = 1 << 25
LEAST_LOG = -1e4  # A model may rule a token out with a logit of -inf.


def normalized(outputs: torch.Tensor, figure: str) -> torch.Tensor:
    """Log-probabilities, or unit vectors."""
    if figure == "cosine":
        return torch.nn.functional.normalize(outputs.float(), dim=-1)
    return outputs.log_softmax(-1, dtype=torch.float32).clamp_(min=LEAST_LOG)


def kl_of(log_p: torch.Tensor, log_q: torch.Tensor) -> torch.Tensor:
    """KL(p ‖ q) = Σ p · (e^r - 1 - r), where r = log q - log p.

    No term is negative, so float32 resolves even the divergence of a 16-bit scheme.
    """
    ratio = log_q - log_p
    return ratio.clamp(max=80).expm1_().sub_(ratio).mul_(log_p.exp()).sum(-1)


def divergences_of(before: torch.Tensor, after: torch.Tensor, figure: str) -> torch.Tensor:
    """Of normalized outputs. For vectors it is 1 - cosine, which is half their squared distance."""
    if figure == "cosine":
        return (before - after).square().sum(-1) / 2
    rows = max(1, ELEMENTS_AT_ONCE // before.shape[1])
    return torch.cat([*map(kl_of, before.split(rows), after.split(rows))]).clamp_(min=0)


def relative_errors(before: list[torch.Tensor], after: list[torch.Tensor]) -> list[float]:
    """The mean of ‖h - ĥ‖ / ‖h‖ over the hidden states at each depth."""
    errors = [
        ((one - other).norm(dim=-1) / one.norm(dim=-1).clamp(min=1e-20)).mean()
        for one, other in zip(before, after, strict=True)
    ]
    return torch.stack(errors).nan_to_num().tolist() if errors else []
