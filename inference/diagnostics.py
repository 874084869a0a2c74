"""Whether chains have converged, judged only on what does not depend on how entities are numbered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from jaxtyping import Bool, Float

from entscene.inference.chains import Chains
from entscene.models.design import CROWDED

STRICT = (1.01, 400)
"""The largest R-hat and the smallest bulk ESS where the entities are known."""
LOOSE = (1.05, 100)
"""The same where they are inferred from features; a clustering mixes far more slowly than boundaries."""
_INDICATOR_RHAT, _INDICATOR_SHARE = 1.1, 0.98
_FEWEST_DRAWS = 8


@dataclass(frozen=True)
class Diagnosis:
    table: pd.DataFrame
    """One row a quantity: `mean`, `rhat`, `ess` (bulk), whether it has `converged`, and whether
    it is `required` to for the run to count as converged."""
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


def indicator_rhats(indicators: Bool[np.ndarray, "chain draw indicator"]) -> Float[np.ndarray, " indicator"]:
    """The split R-hat of many indicators; for 0s and 1s it needs only each half's mean."""
    half = indicators.shape[1] // 2
    if half < _FEWEST_DRAWS // 2:
        return np.full(indicators.shape[2], np.nan)
    means = np.concatenate([indicators[:, :half].mean(axis=1), indicators[:, -half:].mean(axis=1)])
    within = (means * (1 - means)).mean(axis=0)
    # The addition lets pass an indicator that every chain puts within a few points of 0 or 1.
    return np.sqrt(1 + means.var(axis=0, ddof=1) / (within + 0.01))


def diagnose(chains: Chains) -> Diagnosis:
    """Where entities are known, the counts and all hyperparameters must converge; where they are inferred,
    the counts. So must nearly all boundary and co-assignment indicators. Whatever else is slow is named."""
    inferred = chains.design.n_dims > 0
    max_rhat, min_ess = LOOSE if inferred else STRICT
    rows = {}
    for name, draws in (chains.parameters | {"lp": chains.stats["lp"]}).items():
        required = name in ("n_scenes", "n_entities") or not (inferred or name == "lp")
        for index in np.ndindex(draws.shape[2:]):
            rhat, ess = rhat_and_ess(draws[:, :, *index])
            label = f"{name}[{index[0]}]" if index and draws.shape[2] > 1 else name
            rows[label] = (
                draws[:, :, *index].mean(),
                rhat,
                ess,
                rhat <= max_rhat and ess >= min_ess,
                required,
            )
    for name in ("boundary", "same_entity"):
        nearly_all, worst = np.quantile(
            indicator_rhats(getattr(chains, name)), [_INDICATOR_SHARE, 1], method="lower"
        )
        rows[name] = (np.nan, nearly_all, np.nan, nearly_all <= _INDICATOR_RHAT, True)
        rows[f"worst {name}"] = (np.nan, worst, np.nan, worst <= _INDICATOR_RHAT, False)
    table = pd.DataFrame.from_dict(
        rows, orient="index", columns=["mean", "rhat", "ess", "converged", "required"]
    )
    converged = bool(table.converged[table.required].all())
    n_chains, n_draws = chains.boundary.shape[:2]
    run = f"{n_chains} chain{'s' * (n_chains != 1)} of {n_draws} draws"
    judged = "the counts of scenes and entities" if inferred else "counts and hyperparameters"
    return Diagnosis(table, converged, _verdict(table, converged, run, judged) + _truncation(chains))


def _verdict(table: pd.DataFrame, converged: bool, run: str, judged: str) -> str:
    if table.rhat.isna().all():
        return f"NOT CONVERGED: {run} are too few to judge. Ask for more draws."
    slow = table[~table.converged].sort_values(["required", "rhat"], ascending=False)
    names = [
        f"{name} (R-hat {row.rhat:.3f}{'' if np.isnan(row.ess) else f', ESS {row.ess:.0f}'})"
        for name, row in slow.head(4).iterrows()
    ]
    more = f" and {len(slow) - 4} more" if len(slow) > 4 else ""
    mixing = f" Mixing slowly: {', '.join(names)}{more}." if names else ""
    if not converged:
        return f"NOT CONVERGED after {run}.{mixing}"
    required = table[table.required].dropna()
    figures = f"R-hat at most {required.rhat.max():.3f} and bulk ESS at least {required.ess.min():.0f}"
    return f"Converged: {run}; {judged} have {figures}.{mixing}"


def _truncation(chains: Chains) -> str:
    design, most = chains.design, chains.parameters["n_entities"].max()
    if not design.infers_entities or most <= CROWDED * design.components:
        return ""
    return f" Up to {most} of the {design.components} components were in use: set more, to find any others."
