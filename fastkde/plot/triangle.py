"""The frame of a corner plot: its axes, their ticks and labels, and its legend."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter, StrMethodFormatter

from fastkde._inputs.by_label import label_text, listed
from fastkde._inputs.columns import Columns
from fastkde.plot.view import PLAIN_TEXT

_KEY = "_fastkde_triangle"
_PANEL_SIDES = {1: 3.0, 2: 2.2, 3: 1.8}  # inches, by the number of columns
_PANEL_SIDE = 1.5
_GAP = 0.06  # of a panel
_TICK_SIZE = "small"
_CHARACTER = 0.62  # its width, over the font's size
_PLAIN_MAGNITUDES = (1e-3, 1e6)
_AROUND_A_MARK = 0.05  # of the view


class Triangle:
    """The panels of a figure. `axes` is (d, d), and those above the diagonal are hidden."""

    def __init__(self, figure: Any, columns: Columns) -> None:
        d = columns.width
        if figure is None:
            side = d * _PANEL_SIDES.get(d, _PANEL_SIDE) + 1
            # A layout engine would take longer than all the rest.
            figure = plt.figure(figsize=(side, side), layout="none")
        self.figure, self.count, self._columns = figure, 0, columns
        self.axes = figure.subplots(
            d, d, squeeze=False, gridspec_kw={"wspace": _GAP, "hspace": _GAP}
        )
        self._limits = np.tile([np.inf, -np.inf], (d, 1))
        self._fixed = np.full((d, 2), np.nan)
        names = columns.names or [columns.series_name or f"x{axis}" for axis in range(d)]
        self._texts: list[tuple[str, bool | None]] = [(str(name), None) for name in names]
        self._entries: list[tuple[str, Any, bool]] = []
        self._legend: Any = None
        for (row, column), ax in np.ndenumerate(self.axes):
            ax.set_visible(row >= column)
            if row >= column:
                outer = {"labelbottom": row == d - 1, "labelleft": column == 0}
                ax.tick_params(direction="in", length=3, labelsize=_TICK_SIZE, **outer)
        setattr(figure, _KEY, self)

    @staticmethod
    def of(figure: Any) -> Triangle | None:
        """The frame of an earlier corner plot, or None for no figure or an empty one."""
        if figure is None:
            return None
        if not hasattr(figure, "subplots"):
            raise TypeError(f"fig must be a Matplotlib figure, not a {type(figure).__name__}.")
        if not figure.axes:
            return None
        found = getattr(figure, _KEY, None)
        if found is None or found.axes[0, 0] not in figure.axes:
            raise ValueError("fig must be empty, or be a figure that corner returned.")
        return found

    def places_of(self, columns: Columns) -> list[int]:
        """The figure's column for each of these."""
        known, names = self._columns.feature_names, columns.feature_names
        if known and names and names != known:
            for name in names:
                if known.count(name) != 1 or names.count(name) != 1:
                    raise ValueError(
                        f"The column {label_text(name)} must match one of the figure's, which are "
                        f"{listed(known)}. Draw the chain with the most columns first."
                    )
            return [known.index(name) for name in names]
        if columns.width != len(self.axes):
            raise ValueError(f"The figure has {len(self.axes)} columns, and X has {columns.width}.")
        return list(range(columns.width))

    def show(self, place: int, view: np.ndarray, mark: float, given: tuple[Any, Any]) -> None:
        """Widen a column's view to hold another, and a mark. An end that was given stays."""
        low, high = min(view[0], self._limits[place, 0]), max(view[1], self._limits[place, 1])
        room = _AROUND_A_MARK * (high - low)
        self._limits[place] = (
            mark - room if mark < low else low,
            mark + room if mark > high else high,
        )
        ends = np.array(given, np.float64)
        self._fixed[place] = np.where(np.isnan(ends), self._fixed[place], ends)

    def finish(self, texts: dict[int, Any], label: Any, colour: Any, parse_math: bool) -> None:
        """Set the views, ticks and text once a chain is drawn. `texts` may hold None."""
        self.count += 1
        for place, (text, as_math) in enumerate(self._texts):
            if texts.get(place) is not None:
                self._texts[place] = str(texts[place]), parse_math
            elif as_math is None:
                self._texts[place] = text, parse_math
        self._label(max(map(self._set_view, range(len(self.axes)))))
        if label is not None:
            self._entries.append((str(label), colour, parse_math))
            self._add_legend()

    def _set_view(self, place: int) -> int:
        """Returns the number of characters in the column's longest tick label."""
        fixed = self._fixed[place]
        low, high = np.where(np.isnan(fixed), self._limits[place], fixed).tolist()
        plain = _PLAIN_MAGNITUDES[0] < max(-low, high) < _PLAIN_MAGNITUDES[1]
        along = [ax.xaxis for ax in self.axes[place:, place]]
        for axis in along + [ax.yaxis for ax in self.axes[place, :place]]:
            (axis.axes.set_xlim if axis in along else axis.axes.set_ylim)(low, high)
            axis.set_major_locator(_InnerTicks(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
            # An offset or a common factor would be written over the next panel.
            formatter = ScalarFormatter(useOffset=False)
            formatter.set_scientific(False)
            axis.set_major_formatter(formatter if plain else StrMethodFormatter("{x:.12g}"))
        diagonal = self.axes[place, place]
        diagonal.yaxis.set_major_locator(NullLocator())
        diagonal.set_ylim(0, 1.08 * diagonal.dataLim.y1)
        ticks = along[-1].get_major_formatter().format_ticks(along[-1].get_major_locator()())
        return max(map(len, ticks), default=0)

    def _label(self, digits: int) -> None:
        """Write the columns' names, and leave room for them and for ticks of so many digits."""
        figure, d = self.figure, len(self.axes)
        size, tick = (
            FontProperties(size=name).get_size_in_points() / 72
            for name in (plt.rcParams["axes.labelsize"], _TICK_SIZE)
        )
        width, height = figure.bbox.size / figure.dpi
        side, tick_length = (min(width, height) - 1) / d, digits * tick * _CHARACTER
        slanted, lines = 5 * tick_length > side, 1
        for place, (text, as_math) in enumerate(self._texts):
            style = {"parse_math": True} if as_math else PLAIN_TEXT
            if not as_math and len(text) > (room := max(8, int(side / size / _CHARACTER * 1.1))):
                text = textwrap.fill(text, room)
            lines = max(lines, 1 + text.count("\n"))
            self.axes[-1, place].set_xlabel(text, **style)
            self.axes[-1, place].tick_params(axis="x", labelrotation=45 * slanted)
            if place:
                self.axes[place, 0].set_ylabel(text, **style)
        names = 0.25 + 1.3 * size * lines
        left = names + tick_length if d > 1 else 0.2
        bottom = names + (math.sqrt(0.5) * (tick_length + tick) if slanted else tick)
        margins = (
            min(left / width, 0.5),
            min(bottom / height, 0.5),
            1 - 0.25 / width,
            1 - 0.1 / height,
        )
        if figure.get_layout_engine() is None or figure.get_layout_engine().adjust_compatible:
            figure.subplots_adjust(*margins)
        figure.align_xlabels(self.axes[-1])
        figure.align_ylabels(self.axes[1:, 0])

    def _add_legend(self) -> None:
        if self._legend is not None:
            self._legend.remove()
        # The texts are set afterwards, since a legend drops labels that start with an underscore.
        patches = [Patch(color=colour, alpha=0.75, label="chain") for _, colour, _ in self._entries]
        place = {"bbox_to_anchor": (1, 1), "bbox_transform": self.axes[0, -1].transAxes}
        size = "large" if len(self.axes) > 3 else "medium"
        self._legend = self.figure.legend(
            handles=patches, loc="upper right", frameon=False, fontsize=size, **place
        )
        for text, (label, _, as_math) in zip(self._legend.get_texts(), self._entries, strict=True):
            text.set(text=label, **({"parse_math": True} if as_math else PLAIN_TEXT))


class _InnerTicks(MaxNLocator):
    """Without a tick at the upper end, whose label would run into that of the next panel."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        return ticks[(ticks >= vmin) & (ticks < vmax - 0.07 * (vmax - vmin))]
