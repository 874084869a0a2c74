"""Simulate an episode and fit it."""

from typing import Any

from entscene.api.fit import fit
from entscene.api.result import Result
from entscene.api.simulate import simulate


def demo(seed: int = 0, **options: Any) -> Result:
    """Fit a simulated episode, whose truth the result carries for `evaluate`. Options are those of `fit`."""
    # Short scenes with larger casts, so that ten minutes hold several and they differ.
    return fit(simulate(1200, settings={"kappa": 0.9, "cast_size": 8.0}, seed=seed), seed=seed, **options)
