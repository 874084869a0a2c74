"""Traces and ranks, drawn by ArviZ into figures of our own."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from entscene.features.errors import InputError
from entscene.features.geometry import spread_sample
from entscene.plots._figure import COLOURS, GREY, panels

DEFAULT_NAMES = ("n_scenes", "n_entities", "lp", "kappa")
_MOST_PANELS, _TRACED_DRAWS, _RANKED_DRAWS, _FEWEST_RANKED = 24, 1000, 100, 8


def traces(result: Any, names: Sequence[str] | str | None = None) -> Figure:
    """Each chain's draws of the named quantities. `result` is a `Result` or its `posterior`."""
    import arviz_plots

    draws = _quantities(result, names, _TRACED_DRAWS)
    figure, axes = _panels(draws)
    arviz_plots.plot_trace(
        _tree(draws),
        plot_collection=_collection(draws, figure, axes),
        visuals={
            "trace": {"width": 0.7, "alpha": 0.75},
            "title": False,
            "xlabel": False,
            "divergence": False,
        },
    )
    for name, each in axes.items():
        each.set_xlabel("draw")
        if name.startswith("n_"):
            each.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        for line in each.lines if draws.sizes["draw"] == 1 else ():
            line.set_marker("o")
    return figure


def ranks(result: Any, names: Sequence[str] | str | None = None) -> Figure:
    """Each chain's ECDF of ranks less the uniform's. Chains that agree stay in the grey band.

    The band holds for independent draws, so at most 100 are taken from each chain. Ties break at random.
    """
    import arviz_plots

    draws = _quantities(result, names, _RANKED_DRAWS)
    figure, axes = _panels(draws)
    few = draws.sizes["chain"] < 2 or draws.sizes["draw"] < _FEWEST_RANKED
    varied = [name for name in axes if not few and len(np.unique(draws[name])) > 1]
    for name in axes.keys() - varied:
        note = (
            "too few chains\nor draws to rank" if few else f"constant at {draws[name].to_numpy().flat[0]:g}"
        )
        axes[name].text(0.5, 0.5, note, ha="center", va="center", color=GREY, transform=axes[name].transAxes)
        axes[name].set_axis_off()
    if varied:
        untied = draws[varied].map(_untied)
        # ArviZ 1 has other methods beside the band, and thins by itself.
        chooses = "method" in inspect.signature(arviz_plots.plot_rank).parameters
        band: dict[str, Any] = {"method": "envelope", "thin": False, "envelope_prob": 0.99} if chooses else {}
        arviz_plots.plot_rank(
            _tree(untied),
            plot_collection=_collection(untied, figure, {name: axes[name] for name in varied}),
            visuals={"title": False, "xlabel": False, "remove_axis": False, "ecdf_lines": {"width": 1}},
            # The band for one chain is a little wider than need be. ArviZ 0.8's for several fills the plot.
            stats={"ecdf_pit": {"n_chains": 1}},
            **band,
        )
    for name in varied:
        axes[name].set_xlabel("fractional rank")
    return figure


def _untied(values: xr.DataArray) -> xr.DataArray:
    flat = values.to_numpy().ravel()
    order = np.lexsort((np.random.default_rng(0).random(len(flat)), flat))
    return values.copy(data=np.argsort(order).astype(float).reshape(values.shape))


def _quantities(result: Any, names: Sequence[str] | str | None, most_draws: int) -> xr.Dataset:
    """One variable of (chain, draw) for each scalar, and for each entry of a vector."""
    tree = result if isinstance(result, xr.DataTree) else result.posterior
    groups = [tree[group] for group in ("sample_stats", "posterior") if group in tree.children]
    known = {str(name): values for group in groups for name, values in group.data_vars.items()}
    if names is None:
        names = [name for name in DEFAULT_NAMES if name in known and known[name].ndim == 2]
    found = {}
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            raise InputError(f"the posterior has no {name!r}; choose from {', '.join(known)}")
        values = known[name].isel(draw=spread_sample(known[name].sizes["draw"], most_draws))
        for index in np.ndindex(values.shape[2:]):
            entry = values[:, :, *index].reset_coords(drop=True).astype(float)
            found[name + "".join(f"[{at}]" for at in index)] = entry
            if len(found) > _MOST_PANELS:
                raise InputError(f"that is more than {_MOST_PANELS} panels; name fewer quantities")
    if not found:
        raise InputError(f"there is nothing to plot; name some of {', '.join(known)}")
    return xr.Dataset(found)


def _panels(draws: xr.Dataset) -> tuple[Figure, dict[Any, Axes]]:
    figure, axes = panels(len(draws), 2.9, 2.3)
    for name, each in zip(draws, axes, strict=True):
        each.set_title(str(name), parse_math=False)
    return figure, dict(zip(draws, axes, strict=True))


def _tree(draws: xr.Dataset) -> xr.DataTree:
    return xr.DataTree.from_dict({"posterior": draws})


def _collection(draws: xr.Dataset, figure: Figure, axes: dict[Any, Axes]) -> Any:
    from arviz_plots import PlotCollection

    places = {
        "/": xr.Dataset({"figure": np.array(figure, object)}),
        "plot": xr.Dataset({name: np.array(each, object) for name, each in axes.items()}),
    }
    return PlotCollection(
        draws, xr.DataTree.from_dict(places), aes={"color": ["chain"]}, backend="matplotlib", color=COLOURS
    )
