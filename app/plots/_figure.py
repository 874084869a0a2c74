"""The look that all plots share."""

import io
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#6f4e9c", "#8c8c1e", "#a6513c", "#2b9aa3", "#b03060", "#4d5d7a"),
)
INK, GREY, SHADE = "#22262b", "#9aa0a6", "#eef0f3"
_LONGEST_LABEL = 28


class Plot(Figure):
    """A figure that a notebook shows although pyplot was never started."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def panels(count: int, width: float, height: float, *, columns: int = 4) -> tuple[Plot, list[Axes]]:
    """`count` axes of the given size in inches, in rows of `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Plot(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [tidy(figure.add_subplot(rows, columns, index + 1)) for index in range(count)]


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def shorten(name: Any, longest: int = _LONGEST_LABEL) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def name_ticks(axis: Axis, names: Iterable[Any], at: Iterable[float] | None = None, **style: Any) -> None:
    """Label ticks with the user's words, in which `$` is a dollar."""
    labels = [shorten(name) for name in names]
    axis.set_ticks(list(range(len(labels)) if at is None else at), labels, parse_math=False, **style)
