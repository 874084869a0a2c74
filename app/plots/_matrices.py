"""Who is in which scene, and which rows are one entity."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Int
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from entscene.features.errors import InputError
from entscene.features.geometry import spread_sample
from entscene.plots._figure import name_ticks, panels, shorten
from entscene.plots.screen import screen_of

if TYPE_CHECKING:
    from entscene.api.result import Result

_MOST_DRAWS, _MOST_ROWS = 200, 2000


def cast_matrix(result: "Result", video: str | None = None, *, entities: int = 30) -> Figure:
    """Each entity's share of the screen time in each scene of one video; white where it is absent."""
    screen = screen_of(result, video)
    if screen.rows.empty:
        raise InputError(f"nobody is seen in {screen.video}, so it has no casts; choose another video")
    # A row of no length still counts as an appearance.
    seconds = (screen.rows["end"] - screen.rows["start"]).clip(lower=1e-6)
    longest = seconds.groupby(screen.rows["entity"]).sum().nlargest(max(entities, 1)).index
    share = seconds / seconds.groupby(screen.rows["scene"]).transform("sum")
    shown = screen.rows.assign(share=share)[screen.rows["entity"].isin(longest)]
    matrix = shown.pivot_table("share", "entity", "scene", "sum")
    matrix = matrix.reindex(index=longest, columns=screen.scenes["scene"])

    figure, (axes,) = panels(1, min(10, 4 + 0.25 * matrix.shape[1]), 1.6 + 0.22 * len(matrix))
    image = axes.imshow(matrix, cmap="viridis_r", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    name_ticks(axes.yaxis, longest)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("scene")
    axes.set_title(shorten(screen.video, 60), loc="left", parse_math=False)
    figure.colorbar(image, label="share of the scene", format=PercentFormatter(1))
    return figure


def coclustering(result: "Result", *, rows: int = 400) -> Figure:
    """The posterior probability that two rows are one entity, for `rows` rows spread over the table."""
    if not 1 <= rows <= _MOST_ROWS:
        raise InputError(f"rows is {rows}; give 1 to {_MOST_ROWS:,}, which is all that a picture can show")
    draws, entity = _label_draws(result, rows)
    order = np.argsort(pd.Index(result.entities["entity"]).get_indexer(pd.Index(entity)), kind="stable")
    together = np.zeros((len(order), len(order)))
    for draw in draws[:, order]:
        together += draw[:, None] == draw

    figure, (axes,) = panels(1, 7.2, 5.6)
    image = axes.imshow(together / len(draws), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    blocks = pd.Series(np.arange(len(order))).groupby(entity[order]).agg(["mean", "size"])
    blocks = blocks[blocks["size"] >= len(order) / 35]
    name_ticks(axes.yaxis, blocks.index, blocks["mean"])
    axes.set(xticks=[], xlabel=f"{len(order):,} rows, sorted by their reported entity")
    figure.colorbar(image, label="P(same entity)")
    return figure


def _label_draws(result: "Result", count: int) -> tuple[Int[np.ndarray, "draw row"], np.ndarray]:
    """Draws of some rows' labels, and the entities that are reported for those rows."""
    rows = spread_sample(len(result.tracklets), count)
    if "labels" in result.posterior.children:
        draws = result.posterior["labels"]["entity"].to_numpy()[..., rows]
    elif result.chains is not None and result.row_order is not None:
        draws = result.chains.entity[..., result.chains.design.item[np.argsort(result.row_order)[rows]]]
    else:
        raise InputError("this result holds no draws of the labels; fit again with --keep-labels 100")
    draws = draws.reshape(-1, len(rows))
    return draws[spread_sample(len(draws), _MOST_DRAWS)], result.tracklets["entity"].to_numpy()[rows]
