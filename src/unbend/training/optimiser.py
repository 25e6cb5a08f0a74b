"""AdamW, or Muon for a network's inner kernels. torch's own Muon takes no convolutions."""

from typing import Any

import torch

from unbend.training.config import Config

BETAS = (0.9, 0.98)
MOMENTUM = 0.9
# Five steps of this polynomial bring a matrix's singular values near 1 (Jordan et al. 2024).
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
# The size of Adam's usual step, so that one learning rate serves both (Liu et al. 2025).
STEP_RMS = 0.2


def build_optimiser(groups: list[dict[str, Any]], config: Config) -> torch.optim.Optimizer:
    if config.optimiser == "muon":
        return Muon(groups, config)
    return torch.optim.AdamW(groups, betas=BETAS, weight_decay=config.weight_decay, fused=True)


class Muon(torch.optim.AdamW):
    """Groups marked `is_inner` step along their orthogonalised momentum; the others are left to AdamW."""

    def __init__(self, groups: list[dict[str, Any]], config: Config) -> None:
        super().__init__(groups, betas=BETAS, weight_decay=config.weight_decay)
        self.dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"] if group.get("is_inner") else ():
                # AdamW's loading requires a step count in every state.
                state = self.state[weight] = self.state[weight] or {"step": 0, "momentum": torch.zeros_like(weight)}
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = orthogonalise(weight.grad.lerp(momentum, MOMENTUM).flatten(1).to(self.dtype))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.view(weight.shape), alpha=group["lr"] * STEP_RMS * max(direction.shape) ** 0.5)
                weight.grad = None
        super().step()


def orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Return the same singular vectors, with singular values near 1."""
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
