"""A timeline as SVG paths. Their size depends on the width of the picture, not on the number of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from entscene.plots.screen import Screen, ticks

WIDTH = 1000
PROBABILITY_HEIGHT = 40


@dataclass(frozen=True)
class Strip:
    low: float
    high: float
    timed: bool

    @classmethod
    def of(cls, screen: Screen) -> "Strip":
        return cls(*screen.extent, screen.timed)

    def x(self, time: Float[np.ndarray, "*any"] | float) -> Float[np.ndarray, "*any"]:
        return np.round(np.interp(time, (self.low, self.high), (0, WIDTH)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(float(self.x(at)), label) for at, label in ticks(self.low, self.high, self.timed)]

    def spans(self, spans: Float[np.ndarray, "span 2"]) -> str:
        """Level strokes at a height of 0."""
        return "".join(f"M{start:g} 0H{end:g}" for start, end in self.x(spans))

    def probabilities(self, cuts: pd.DataFrame) -> str:
        """Strokes that rise from a height of 0. Of candidates that share a pixel, the likeliest shows."""
        at = self.x(cuts["start"].to_numpy(float)).round()
        heights = (cuts["boundary_prob"].groupby(at).max() * PROBABILITY_HEIGHT).round(1)
        return "".join(f"M{x:g} 0v-{height:g}" for x, height in heights[heights > 0].items())
