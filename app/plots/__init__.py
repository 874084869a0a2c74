"""Plots of a result. Each returns a matplotlib figure that pyplot knows nothing of."""

from entscene.plots._calibration import calibration, reliability
from entscene.plots._chains import ranks, traces
from entscene.plots._comparisons import bars, predictive
from entscene.plots._matrices import cast_matrix, coclustering
from entscene.plots._timeline import timeline

__all__ = [
    "bars",
    "calibration",
    "cast_matrix",
    "coclustering",
    "predictive",
    "ranks",
    "reliability",
    "timeline",
    "traces",
]
