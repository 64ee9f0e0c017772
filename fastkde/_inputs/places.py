"""Users' places on the globe, which are rows of (latitude, longitude) in degrees."""

import re
from collections.abc import Hashable

import numpy as np

from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import Table

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE = re.compile(r".*latitud.*|.*lat|lats|lat(deg|dd).*|y|ycoord.*|north|dec|declination")
_LONGITUDE = re.compile(r".*longitud.*|.*(lon|long|lng)|lons|long?(deg|dd).*|x|xcoord.*|east|ra")


def check_place_columns(columns: Columns, argument: str) -> None:
    """Refuse any number of columns but two, and names that put the longitude first."""
    if columns.width != 2:
        raise ValueError(
            f"{argument} needs 2 columns, latitude and longitude in degrees, "
            f"and it has {columns.width} feature(s)."
        )
    if columns.names is not None:
        first, second = columns.names
        if _leaning(first) > _leaning(second):
            raise ValueError(
                f"{argument} has the columns {[first, second]}, and latitude must come before "
                f"longitude. Pass {argument}[{[second, first]}]."
            )


def check_places(table: Table) -> Table:
    """The table, if its columns and its latitudes are those of places."""
    check_place_columns(table.columns, table.argument)
    latitudes = table.values[:, 0]
    if len(latitudes) and not -90 <= latitudes.min() <= latitudes.max() <= 90:
        row = int(np.argmin((latitudes >= -90) & (latitudes <= 90)))
        table.points(row, row + 1)  # NaN and infinity have an error of their own
        raise ValueError(
            f"{table.argument} has the latitude {latitudes[row]} at row {row}, outside -90 to 90. "
            "The columns must be latitude and then longitude, in degrees."
        )
    return table


def _leaning(name: Hashable) -> int:
    """Positive for a name that suggests longitude, and negative for latitude.

    The whole words count for more than parts, as in "flat_longitude" or "long_trip_latitude".
    """
    words = [word.lower() for word in _WORD.findall(str(name))]
    strengths = [1 + 2 * (word[:3] in ("lat", "lon", "lng")) + ("itud" in word) for word in words]
    signs = [bool(_LONGITUDE.fullmatch(word)) - bool(_LATITUDE.fullmatch(word)) for word in words]
    return sum(strength * sign for strength, sign in zip(strengths, signs, strict=True))
