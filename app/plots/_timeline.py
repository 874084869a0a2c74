"""Who is on screen when, with the scenes and the probabilities of their boundaries."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from entscene.plots._figure import COLOURS, INK, SHADE, Plot, name_ticks, shorten, tidy
from entscene.plots.screen import Screen, entity_colours, screen_of, ticks

if TYPE_CHECKING:
    from entscene.api.result import Result

_RESOLUTION = 1500


def timeline(result: "Result", video: str | None = None, *, entities: int = 15) -> Figure:
    """One video, by default the first, in at most `entities` lanes. Every other scene is shaded.

    If the table has `true_scene`, its boundaries are marked.
    """
    screen = screen_of(result, video)
    lanes = screen.lanes(max(entities, 1), entity_colours(result), _RESOLUTION)
    height = 0.24 * max(len(lanes), 1)
    figure = Plot(figsize=(10, 1.9 + height), layout="constrained")
    above, below = map(tidy, figure.subplots(2, sharex=True, height_ratios=(1, height)))

    shaded = screen.scenes[1::2]
    for axes in (above, below):
        spans = list(zip(shaded["start"], shaded["end"] - shaded["start"], strict=True))
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color=SHADE, linewidth=0)
    _boundaries(above, screen)
    for index, lane in enumerate(lanes):
        spans = [(start, end - start) for start, end in lane.spans]
        below.broken_barh(spans, (index - 0.36, 0.72), color=lane.colour, linewidth=0)
    name_ticks(below.yaxis, [lane.name for lane in lanes])
    below.set_xticks(*zip(*ticks(*screen.extent, screen.timed) or [(screen.extent[0], "")], strict=True))
    below.set(xlim=screen.extent, ylim=(max(len(lanes), 1) - 0.4, -0.6))
    below.set_xlabel("time" if screen.timed else "row")
    below.tick_params(axis="y", length=0)
    return figure


def _boundaries(axes: Axes, screen: Screen) -> None:
    axes.vlines(screen.cuts["start"], 0, screen.cuts["boundary_prob"], color=INK, linewidth=1.2)
    axes.set(ylim=(0, 1.2), yticks=(0, 0.5, 1), ylabel="P(new scene)")
    count = len(screen.scenes)
    title = f"{shorten(screen.video, 60)}: {count:,} scene{'s' * (count != 1)}"
    axes.set_title(title, loc="left", parse_math=False)
    if "true_scene" in screen.rows:
        rows = screen.rows.dropna(subset="true_scene").sort_values("start", kind="stable")
        starts = rows["start"][rows["true_scene"] != rows["true_scene"].shift()][1:]
        axes.plot(starts, [1.12] * len(starts), "v", color=COLOURS[5], markersize=5, label="true boundary")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0, handletextpad=0)
