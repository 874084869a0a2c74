"""Whether chains have converged, judged only on what does not depend on how entities are numbered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from jaxtyping import Bool, Float

from entscene.inference.chains import Chains

MAX_RHAT, MIN_ESS = 1.01, 400
MAX_INDICATOR_RHAT = 1.1
_FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Diagnosis:
    table: pd.DataFrame
    """One row a quantity: `mean`, `rhat`, `ess` (bulk), and whether it has `converged`."""
    converged: bool
    verdict: str


def rhat_and_ess(draws: Float[np.ndarray, "chain draw"]) -> tuple[float, float]:
    """ArviZ's rank-normalised R-hat and bulk ESS. Chains that never move agree only if on one value."""
    if draws.shape[1] < _FEWEST_DRAWS or not np.isfinite(draws).all():
        return np.nan, np.nan
    if (draws == draws[:, :1]).all():
        return (1.0, float(draws.size)) if np.ptp(draws) == 0 else (np.inf, float(len(draws)))
    draws = draws.astype(float)
    if len(draws) == 1:
        draws = draws[:, draws.shape[1] % 2 :].reshape(2, -1)
    # Counts can be constant once folded about their median, which leaves the tail's R-hat undefined.
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat = np.fmax(array_stats.rhat(draws, method="z_scale"), array_stats.rhat(draws, method="folded"))
        return float(rhat), float(array_stats.ess(draws, method="bulk"))


def worst_indicator_rhat(indicators: Bool[np.ndarray, "chain draw indicator"]) -> float:
    """The largest split R-hat among many indicators; for 0s and 1s it needs only each half's mean."""
    half = indicators.shape[1] // 2
    if half < _FEWEST_DRAWS // 2:
        return np.nan
    means = np.concatenate([indicators[:, :half].mean(axis=1), indicators[:, -half:].mean(axis=1)])
    within = (means * (1 - means)).mean(axis=0)
    # The small addition lets pass an indicator whose probability every chain puts within a few points of 0 or 1.
    return float(np.sqrt(1 + means.var(axis=0, ddof=1) / (within + 0.01)).max(initial=1))


def diagnose(chains: Chains) -> Diagnosis:
    rows = {}
    for name, draws in (chains.parameters | {"lp": chains.stats["lp"]}).items():
        for index in np.ndindex(draws.shape[2:]):
            rhat, ess = rhat_and_ess(draws[:, :, *index])
            label = f"{name}[{index[0]}]" if index and draws.shape[2] > 1 else name
            rows[label] = (draws[:, :, *index].mean(), rhat, ess, rhat <= MAX_RHAT and ess >= MIN_ESS)
    for name in ("boundary", "same_entity"):
        rhat = worst_indicator_rhat(getattr(chains, name))
        rows[name] = (np.nan, rhat, np.nan, rhat <= MAX_INDICATOR_RHAT)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["mean", "rhat", "ess", "converged"])
    return Diagnosis(table, bool(table.converged.all()), _verdict(table, *chains.boundary.shape[:2]))


def _verdict(table: pd.DataFrame, n_chains: int, n_draws: int) -> str:
    run = f"{n_chains} chain{'s' * (n_chains != 1)} of {n_draws} draws"
    if table.rhat.isna().all():
        return f"NOT CONVERGED: {run} are too few to judge. Ask for more draws."
    if table.converged.all():
        scalars = table.dropna()
        return f"Converged: {run}; R-hat at most {scalars.rhat.max():.3f}, bulk ESS at least {scalars.ess.min():.0f}."
    slow = table[~table.converged].sort_values("rhat", ascending=False)
    names = [
        f"{name} (R-hat {row.rhat:.2f}{'' if np.isnan(row.ess) else f', ESS {row.ess:.0f}'})"
        for name, row in slow.head(4).iterrows()
    ]
    more = f" and {len(slow) - 4} more" if len(slow) > 4 else ""
    counts = table.loc[["n_scenes", "n_entities"]]
    of_counts = ", ".join(
        f"{name} R-hat {row.rhat:.2f}, ESS {row.ess:.0f}" for name, row in counts.iterrows()
    )
    return f"NOT CONVERGED after {run}. Mixing slowly: {', '.join(names)}{more}. The counts: {of_counts}."
