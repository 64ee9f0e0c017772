"""Filled contours, labelled by the mass inside them where labels have room."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.spatial import KDTree

from fastkde._grids.grid import Grid

_FONT_SIZE = "x-small"
_SHADES, _SHADES_WITHOUT_LINES = (
    (0.12, 0.68),
    (0.25, 1.0),
)  # the ends of the colour map that is used
_MOST_CROSSINGS = 200  # of contours, on a way across and up the view if it were all filled
# Lengths on the page, in units of the font's size:
_LABEL_WIDTH = 2.8
_LEAST_CLEARANCE = 0.4  # from a label's centre to another contour
_SPACING = 0.25  # of the points that stand for a contour
_MOST_SPOTS = 400  # that are tried on each contour


def draw_contours(
    ax: Any,
    grid: Grid,
    levels: np.ndarray,
    masses: np.ndarray,
    style: dict[str, Any],
    *,
    key: bool = False,
) -> Any:
    """Draw the ascending `levels`, which enclose `masses`. Returns the colour of their lines.

    The masses are listed in a `key` if that is asked for, or if labels would have no room.
    """
    style = normalize_kwargs(style, Line2D)
    colour, label = style.pop("color", None), style.pop("label", None)
    line_style = {
        "colors": ["0.25" if colour is None else colour],
        "linewidths": style.pop("linewidth", None),
        "linestyles": [style.pop("linestyle", "solid")],
    }
    # A flat kernel can give several masses one level, which then encloses the largest of them.
    levels, first = np.unique(levels, return_index=True)
    levels, masses = levels[levels > 0], masses[first][levels > 0]
    if not len(levels):
        return line_style["colors"][0]
    levels *= 1 - 1e-9  # so that a plateau at a level is inside its contour
    intricate = _is_intricate(grid.density, levels)
    shades = np.linspace(*(_SHADES_WITHOUT_LINES if intricate else _SHADES), len(levels))
    fills = plt.get_cmap(style.pop("cmap", "Blues"))(shades)
    if colour is not None:  # translucent, so that several densities can share the axes
        fills = np.array([to_rgba(colour, shade / 2) for shade in shades])
    if line_style["linewidths"] is None:
        line_style["linewidths"] = 0.0 if intricate else 0.4
    top = 2 * max(levels[-1], grid.density.max())
    bands = ax.contourf(*grid.axes, grid.density.T, [*levels, top], **{"colors": fills, **style})
    lines = ax.contour(*grid.axes, grid.density.T, levels, **line_style)
    if label is not None:
        ax.fill([], [], color=bands.get_facecolor()[-1], label=label)

    names = [f"{100 * share:.3g}%" for share in masses]
    spots = None if key or intricate else _label_spots(ax, lines)
    if spots is None:
        _add_key(ax, bands.get_facecolor(), names, _emptiest_corner(grid.density >= levels[0]))
    elif spots:
        ink = "black" if colour is None else colour
        texts = dict(zip(levels, names, strict=True))
        ax.clabel(
            lines, fmt=texts, fontsize=_FONT_SIZE, colors=[ink], inline_spacing=2, manual=spots
        )
    return line_style["colors"][0]


def _is_intricate(density: np.ndarray, levels: np.ndarray) -> bool:
    """Whether contours are so close together that their lines would hide the fills."""
    bands = levels.searchsorted(density)
    crossings = sum(
        np.abs(np.diff(bands, axis=axis)).sum() * len(bands.swapaxes(0, axis)) for axis in (0, 1)
    )
    return bool(crossings > _MOST_CROSSINGS * np.count_nonzero(bands))


def _label_spots(ax: Any, lines: Any) -> list[np.ndarray] | None:
    """A point on each contour in view, clear of other contours and labels; None if one has none."""
    em = FontProperties(size=_FONT_SIZE).get_size_in_points() * ax.figure.dpi / 72
    ax.autoscale_view()
    contours = [
        [_resampled(ax.transData.transform(piece) / em) for piece in pieces if len(piece) > 1]
        for pieces in lines.allsegs
    ]
    contours = [pieces for pieces in contours if pieces]
    trees = [KDTree(np.vstack(pieces)) for pieces in contours]
    low, high = ax.bbox.get_points() / em + [[_LABEL_WIDTH / 2], [-_LABEL_WIDTH / 2]]
    taken = [ax.transData.transform(text.get_position()) / em for text in ax.texts]
    spots = []
    for number in reversed(range(len(contours))):  # the innermost has the least choice
        long = [piece for piece in contours[number] if np.ptp(piece, axis=0).max() > _LABEL_WIDTH]
        if not long:
            return None
        points, chords = np.vstack(long), np.concatenate(list(map(_chords, long)))
        stride = 1 + len(points) // _MOST_SPOTS
        points, straightness = points[::stride], chords[::stride] / _LABEL_WIDTH
        clearance = np.full(len(points), _LABEL_WIDTH)
        for tree in trees[:number] + trees[number + 1 :]:
            clearance = np.minimum(clearance, tree.query(points)[0])
        clearance[((points < low) | (points > high)).any(axis=1)] = 0
        for other in taken:
            clearance[np.hypot(*(points - other).T) < _LABEL_WIDTH] = 0
        if clearance.max() < _LEAST_CLEARANCE:
            return None
        merit = np.where(clearance >= _LEAST_CLEARANCE, clearance * straightness**6, -1)
        taken.append(points[merit.argmax()])
        spots.append(ax.transData.inverted().transform(taken[-1] * em))
    return spots


def _chords(line: np.ndarray) -> np.ndarray:
    """At each point of a resampled line, the distance between the ends of a label laid along it."""
    places, reach = np.arange(len(line)), round(_LABEL_WIDTH / 2 / _SPACING)
    ahead, behind = (line.take(places + step, axis=0, mode="clip") for step in (reach, -reach))
    return np.hypot(*(ahead - behind).T)


def _resampled(line: np.ndarray) -> np.ndarray:
    """Evenly spaced points along a line of (n, 2) vertices."""
    lengths = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    places = np.linspace(0, lengths[-1], 2 + int(min(lengths[-1] / _SPACING, 10_000)))
    return np.column_stack([np.interp(places, lengths, values) for values in line.T])


def _emptiest_corner(filled: np.ndarray) -> str:
    """Where a key would cover the least of a grid's mask, by Matplotlib's name for the place."""
    width, height = 1 + len(filled) // 4, 1 + 2 * filled.shape[1] // 5
    columns = {"right": filled[-width:], "left": filled[:width]}
    rows = {"upper": slice(-height, None), "lower": slice(height)}
    covered = {f"{y} {x}": columns[x][:, rows[y]].sum() for y in rows for x in columns}
    return min(covered, key=covered.__getitem__)


def _add_key(ax: Any, colours: np.ndarray, names: list[str], corner: Any) -> None:
    """List the masses by colour, apart from any legend of the user's."""
    patches = [Patch(facecolor=colour, edgecolor="0.25", linewidth=0.4) for colour in colours]
    layout: dict[str, Any] = {"handlelength": 1, "labelspacing": 0.2, "fontsize": _FONT_SIZE}
    if ax.name != "rectilinear":  # round axes have their tick labels in the corners
        corner, layout["bbox_to_anchor"] = "lower left", (0.97, 0)
    key = ax.add_artist(Legend(ax, patches[::-1], names[::-1], loc=corner, **layout))
    key.set_clip_on(False)
