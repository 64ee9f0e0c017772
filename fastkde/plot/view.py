"""What every plot shares: the part of the data in view, and the text around it."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.offsetbox import AnchoredOffsetbox, AuxTransformBox
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator
from matplotlib.transforms import IdentityTransform, offset_copy

from fastkde._grids.bulk import bulk_range
from fastkde._inputs.columns import Columns, are_positions
from fastkde._inputs.parameters import read_fraction

_MARGIN = 0.05  # of the data's range, on each side
_PRICE_OF_POINTS = 50.0  # see `bulk_range`
_AMPLE = 20.0  # typical distances from the median: so wide a view hides nothing
_LARGEST_DRAWN = 1e305
_NOTE, _NOTE_SIZE = "out of view", "small"
_DIGITS_IN_A_TICK = 4
# Names and labels come from users' data, so dollar signs in them are not mathematics.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def around(points: np.ndarray) -> np.ndarray:
    """(d, 2): limits with a margin around (n, d) points, less far outliers that hide the rest."""
    return np.array([_limits_of(values) for values in np.sort(points.T)])


def _limits_of(values: np.ndarray) -> tuple[float, float]:
    """For sorted values. The view is never so close that it shows one tied value alone."""
    middle = values[len(values) // 2]
    distances = np.abs(values[values != middle] - middle)
    typical = float(np.median(distances)) if len(distances) else 0.0
    low, high = bulk_range(values, 0.0, _AMPLE * typical, _PRICE_OF_POINTS)
    margin = _MARGIN * (high - low or abs(low) or 1)
    return low - margin, high + margin


def share_outside(points: np.ndarray, limits: np.ndarray) -> float:
    return float(((points < limits[:, 0]) | (points > limits[:, 1])).any(axis=1).mean())


def note_out_of_view(ax: Any, share: float, whole: str, colour: Any = "0.25") -> None:
    """Say that a share of the `whole` is out of view, beside any earlier notes.

    Notes run down the outside of the right edge, where no data, title or legend can be.
    """
    if not share:
        return
    digits = 2 + (share > 0.99)
    percent = np.format_float_positional(100 * share, digits, fractional=False, trim="-")
    font: dict[str, Any] = {"color": colour, "size": _NOTE_SIZE, "rotation": -90, **PLAIN_TEXT}
    box = AuxTransformBox(IdentityTransform())
    box.add_artist(Text(0, 0, f"{percent}% of the {whole} is out of view", **font))
    earlier = sum(artist.get_gid() == _NOTE for artist in ax.artists)
    gap = FontProperties(size=_NOTE_SIZE).get_size_in_points() * (0.4 + 1.2 * earlier)
    edge = offset_copy(ax.transAxes, ax.figure, x=gap, units="points")
    place: dict[str, Any] = {
        "bbox_to_anchor": (1, 1),
        "bbox_transform": edge,
        "pad": 0,
        "borderpad": 0,
    }
    ax.add_artist(AnchoredOffsetbox("upper left", child=box, frameon=False, gid=_NOTE, **place))


def space_ticks(ax: Any) -> None:
    """Take fewer ticks on the x axis if their labels are longer than Matplotlib allows for."""
    locator, formatter = ax.xaxis.get_major_locator(), ax.xaxis.get_major_formatter()
    if isinstance(locator, AutoLocator):
        longest = max(map(len, formatter.format_ticks(locator())))
        if longest > _DIGITS_IN_A_TICK:
            room = ax.xaxis.get_tick_space() * _DIGITS_IN_A_TICK // longest
            locator.set_params(nbins=min(max(room, 2), 9))


def read_contour_masses(mass: Any) -> np.ndarray:
    """Distinct masses, largest first."""
    masses = np.unique([read_fraction(share, "mass") for share in np.ravel(mass).tolist()])[::-1]
    if not (len(masses) and masses[0] < 1 and masses[-1] > 0):
        raise ValueError(f"mass must hold numbers strictly between 0 and 1, not {mass!r}.")
    return masses


def refuse_undrawable(peak: float, spans: list[float]) -> None:
    """In units so extreme that densities overflow or underflow, there is nothing to draw."""
    if max(peak, math.prod(spans)) > _LARGEST_DRAWN:
        raise ValueError("In these units the density is beyond the range of float64. Rescale X.")


def mesh_points(axes: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def labelled(ax: Any, columns: Columns) -> Any:
    ax = plt.gca() if ax is None else ax
    names = [columns.series_name] if are_positions(columns.names or ()) else columns.names or ()
    for set_label, name in zip((ax.set_xlabel, ax.set_ylabel), names, strict=False):
        if name is not None:
            set_label(str(name), **PLAIN_TEXT)
    return ax
