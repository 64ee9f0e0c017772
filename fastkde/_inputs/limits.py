"""The limits on size, which are checked before anything is allocated."""

MAX_ROWS = 2_000_000_000  # rows are labelled with 32-bit integers
MAX_VALUES = 1 << 33  # 64 GiB of float64
MAX_DIMENSION = 100_000
MAX_MATRIX_WIDTH = 10_000  # one square matrix of this width takes 800 MB
# Images of a point lie up to 1e5 copies of the domain away, and their differences must be finite.
MAX_MAGNITUDE_ON_A_DOMAIN = 1e302
# Masses divide by the bandwidth, and subtract points that are many bandwidths apart.
BANDWIDTHS_FOR_MASSES = (1e-305, 1e305)


def check_size(rows: int, width: int, subject: str) -> None:
    """Refuse an array that is too large to hold, be it an input or a result."""
    if rows > MAX_ROWS or rows * width > MAX_VALUES:
        raise ValueError(
            f"{subject} needs an array of {rows:,} × {width:,} values, and the limit is "
            f"{MAX_ROWS:,} rows and {MAX_VALUES:,} values. Work in smaller parts."
        )


def check_matrix_width(d: int, subject: str, way_out: str) -> None:
    if d > MAX_MATRIX_WIDTH:
        raise ValueError(
            f"X has {d:,} columns, and the limit for {subject} is {MAX_MATRIX_WIDTH:,}. {way_out}"
        )
