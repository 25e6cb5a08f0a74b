"""The inverse of a lens polynomial, in a form that torch can differentiate and export."""

from collections.abc import Sequence

import torch

from unbend.camera.lenses import evaluate_even_polynomial

NEWTON_STEPS = 10
# A predicted polynomial may be flat or non-monotonic. The steps and the gradient must stay finite there.
MIN_SLOPE = 0.05


def invert_polynomial(value: torch.Tensor, terms: Sequence[torch.Tensor], limit: float) -> torch.Tensor:
    """Return the x within ±`limit` at which x·(1 + k1·x² + k2·x⁴ + …) equals `value`."""
    slope_terms = [(2 * index + 3) * term for index, term in enumerate(terms)]
    x = value.clamp(-limit, limit)
    for _ in range(NEWTON_STEPS):
        # At the root, the last step alone carries the exact gradient.
        x = x.detach()
        slope = evaluate_even_polynomial(x * x, slope_terms).detach().clamp(min=MIN_SLOPE)
        x = (x - (x * evaluate_even_polynomial(x * x, terms) - value) / slope).clamp(-limit, limit)
    return x
