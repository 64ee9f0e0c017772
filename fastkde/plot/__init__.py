"""Plots of densities and classifiers. Needs Matplotlib, which the `plot` extra installs."""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError("fastkde.plot needs Matplotlib: pip install matplotlib") from error

from fastkde.plot.corner import corner
from fastkde.plot.densities import density
from fastkde.plot.points import decision_regions, scatter

__all__ = ["corner", "decision_regions", "density", "scatter"]
