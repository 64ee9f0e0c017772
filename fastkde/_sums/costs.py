"""The cost model behind `algorithm="auto"`, and every constant that tunes the kernel sums.

Times are nanoseconds on two fast cores; only their ratios matter. They steer speed and never
accuracy. No choice depends on the thread count or a clock, so results are repeatable.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._kernels.catalogue import EXPONENTIAL
from fastkde._runtime.simd import REGISTER_LANES
from fastkde._sums.profile import Profile
from fastkde._tree.tree import EUCLIDEAN, LEAF

HIGHEST_TRANSFORM_DIMENSION = 3
# The distances, in bandwidths, within which successive transforms are accurate, by dimension. The
# first serves the bulk. The others are made only for many queries far from many samples.
TRANSFORM_REACHES = {1: (10.0, 28.0), 2: (4.0, 13.0, 28.0), 3: (4.0, 7.0, 13.0)}
MIXED_TREE_DIMENSIONS = range(3, 33)
PRODUCT_DIMENSIONS = range(12, 10_001)  # the bound on its rounding needs d · 2^-24 to be small
PANEL_SPREAD = 2.0  # the usual squared offset from a panel's centre on each axis, in bandwidths
SHARE_MISSED = 0.02  # of a tree's work, which the transform by planes usually leaves to it
GUESS_MARGIN = 2.0  # a query is tried by planes if this many times its guessed sum would pass
MOST_CELLS_ON_AN_AXIS = 1024  # of their box
TOO_FEW_FOR_NEW_TILES = 32  # queries in a call
# A few missed queries first try the tiles that could matter to a sum of this many mean weights.
SMALLEST_USUAL_SUM = 1e-11
TIES_WORTH_MERGING = {"copies": 2, "fewest_rows": 512}
TOO_FEW_FOR_SYMMETRY = 96  # samples in a direct sum
MANY_TO_SORT = 4096  # queries, from which sorting by tile beats a KD order
TRIVIAL = 3e4  # no method is much faster than a direct sum this short
CALLS_IN_A_LOOP = 1000  # a model that has served many calls spreads its set-up over this many

_VECTOR = 8 / REGISTER_LANES  # the time of arithmetic on vectors, over that with 512-bit ones
_PRODUCTS_PER_TASK = (1 << 18, 1 << 27)  # least and most, in pairs times columns
_TASKS_FOR_BALANCE = 64


class Cost(NamedTuple):
    setup: float  # paid once by a fitted model
    call: float

    def per_call(self, calls: int) -> float:
        """The cost of one of so many calls that share the set-up."""
        return self.setup / calls + self.call


class SumSize(NamedTuple):
    """A sum of n samples at m queries in d dimensions."""

    profile: Profile
    n: int
    m: int
    d: int
    at_samples: bool = False

    @property
    def pair(self) -> float:
        """The cost of one term."""
        profile = self.profile
        kernel = 0.06 if profile.shape.compact else 0.10 if profile.rough else 0.13
        kernel += (
            0.1 * (profile.shape.kinked and not profile.shape.compact) + 0.1 * profile.on_sphere
        )
        return _VECTOR * (kernel + 0.013 * self.d * (1 + self.d / (self.d + 200)))

    def direct(self) -> Cost:
        pairs = self.n * self.m * (0.6 if self.at_samples else 1.0)
        return Cost(self.n * (1 + 1.5 * self.d), pairs * self.pair + self.m * 10)

    def tree(self, share: float) -> Cost:
        """`share` is the part of the samples in the leaves that a typical query opens."""
        visited = self.n * share
        if self.d == 1 and adds_whole_nodes(self.profile, 1):
            visited = min(visited, 6 * LEAF)
        elif self.profile.shape.flat:
            visited = min(visited, 30 * visited ** (1 - 1 / self.d))
        pairs = self.m * visited * (0.6 if self.at_samples else 1.0)
        ordering = 0 if self.at_samples else kd_build(self.m, self.d)
        walk = self.m * (5 + 9 * self.d)
        return Cost(
            kd_build(self.n, self.d),
            ordering + walk + (1.3 + min(self.d, 8) / 16) * pairs * self.pair + 5e3,
        )

    def mixed_tree(self, share: float, exact: float, coarse: bool) -> Cost:
        """`share` is as for `tree`, and about `exact` terms of each sum need float64."""
        n, m, d = self.n, self.m, self.d
        visited = min(1.5 * n * share + 500, n)
        again = min(exact + 16 * d * exact**0.6 + 200, visited)
        single = _VECTOR * ((0.03 if coarse else 0.045) + 0.005 * d)
        query = (visited - again**2 / visited) * single + 1.2 * again * self.pair + 100 + 25 * d
        ordering = 0 if self.at_samples else kd_build(m, d)
        return Cost(kd_build(n, d) + n * (10 + 3.5 * d) + 5e5, ordering + m * (query + n * d / 4e4))

    def product(self, itemsize: int, exact: float) -> Cost:
        """A matrix product of numbers of this size. `exact` terms of each sum are done again."""
        n, m, d = self.n, self.m, self.d
        again = min(exact * (50 + 0.1 * d), exact * (2 + 0.07 * d) + 0.5 * n)
        power = 0.05 if itemsize == 4 else 0.13 if self.profile.rough else 0.22
        query = _VECTOR * n * (power + 0.0013 * itemsize * d) + again + 200 + 3 * d
        return Cost(n * (5 + (0.6 + 0.1 * itemsize) * d) + 3e5, (m + 3) * query)

    def planes(self, widths: np.ndarray, cells: float) -> Cost:
        """`widths` are a stencil's nodes on each axis, and `cells` is the volume of the box."""
        nodes = float(np.prod(widths))
        point = 60 + 10 * widths[0] + _VECTOR * 0.011 * nodes
        sparse = sum(min(points, cells / 1000) for points in (self.n, self.m)) * 0.06 * nodes
        return Cost(0.0, 1e7 + (self.n + self.m) * point + sparse + 4 * cells)

    def transform(self, order: int, side: int, tiles: float) -> Cost:
        """`tiles` is how many tiles hold the samples."""
        point = 2 + (0.1 if order == 8 else 0.15) * order**self.d
        filtering = _VECTOR * 1.8 * tiles * tile_cost(self.d, side)
        setup = 2.5e5 * self.d + self.n * (self.d + point) + filtering
        return Cost(setup, self.m * point + 5e3)


def adds_whole_nodes(profile: Profile, d: int) -> bool:
    """Whether a tree can add a node without visiting its samples."""
    shape = profile.shape
    if d == 1:
        return shape.compact or shape.code == EXPONENTIAL.shape.code
    return shape.flat or (shape.quadratic and profile.metric == EUCLIDEAN and not profile.on_sphere)


def kd_build(n: int, d: int) -> float:
    return 1e4 + n * (5 + 3 * d) * (1 + 2.5 * n / (n + 5e5))  # slower once out of cache


def windows(n: int, d: int, m: int) -> Cost:
    """Counting in m windows, each of which cuts as many leaves as a wide one would."""
    return Cost(kd_build(n, d), kd_build(m, d) + m * 0.05 * d * LEAF * (n / LEAF) ** (1 - 1 / d))


def user_kernel(n: int, d: int, m: int) -> Cost:
    return Cost(0.0, n * m * (3 + d))


def least_setup(n: int, d: int, m: int) -> float:
    """The least that building a tree or transform costs. A shorter sum is done directly."""
    return 1.5e5 + 1.5 * n * (3 + d) + 3 * m * d


def longer_transform(size: SumSize, order: int, side: int) -> float:
    """The least that another transform would cost; infinite if its tiles do not fit in memory."""
    if tile_budget(size.n * size.d, side**size.d) < 3**size.d:
        return math.inf
    return sum(size.transform(order, side, 3**size.d))


def nearby_tiles_pay(missed: int, m: int, tiles: int, n: int) -> bool:
    """Whether to sum over a few tiles and build no tree, which a loop of calls would reuse."""
    return m > TOO_FEW_FOR_NEW_TILES and 1e5 + 20 * missed * tiles < 2 * n


def most_nearby_samples(n: int) -> int:
    """Beyond this, a tree of all the samples costs little more, and is kept."""
    return n // 2


def fine_tree_pays(work: float, n: int, d: int) -> bool:
    """Whether to build a KD-tree for this work, which is larger in a tree of whole tiles."""
    return work * d > kd_build(n, d)


def tile_cost(d: int, side: int) -> float:
    """Filtering and clearing the nodes of one tile, with its share of the tiles around it."""
    nodes = max(side**d, 8 * side)
    return 2500 + nodes * d * (0.045 * side + 0.3)


def fewest_for_a_tile(d: int, side: int) -> float:
    """About the number of evenly spread samples from which a tile's `tile_gain` is positive."""
    return min(tile_cost(d, side) / (100 * d), math.sqrt(tile_cost(d, side) / (0.08 * 3**d)))


def tile_gain(
    queries: np.ndarray, neighbours: np.ndarray, shape: tuple[int, ...], side: int
) -> np.ndarray:
    """The time saved by tiles with so many queries, and so many samples in and around them."""
    n, d = shape
    gains = queries * (100 * d + 0.08 * neighbours) - tile_cost(d, side)
    if -np.minimum(gains, 0).sum() < 2 * n * d:  # making them all may save building any tree
        gains = np.maximum(gains, 1.0)
    return np.where(neighbours > 0, gains, -1.0)


def new_tiles_may_pay(m: int, n: int, d: int) -> bool:
    """Whether so many queries could gain more from tiles than it costs to find out."""
    return m * (100 * d + 0.08 * n) > 1e5 * d


def tile_budget(values: int, nodes_per_tile: int) -> int:
    """How many tiles may be in memory for one field, when the samples have so many values."""
    return (26_000_000 + 2 * values) // nodes_per_tile


def steepest_slope(tile_size: float, reach: float) -> float:
    """The ratio of adjacent tiles' weights at which a sum comes from a third of the reach away."""
    return math.exp(min(tile_size * reach / 3, 700))


def planes_at_once(nodes: int) -> int:
    """How many planes of so many nodes are held in memory; 0 if too few would fit."""
    count = min(25_000_000 // nodes, 16)
    return count - count % 2 if count >= 4 else 0


def planes_still_pay(hopeful: int, m: int) -> bool:
    """Whether to go on, once only so many of m queries are expected to pass the bound."""
    return hopeful > m / 4


def samples_per_spreading_task(n: int) -> int:
    return min(max(n // _TASKS_FOR_BALANCE, 1 << 15), 1 << 17)


def line_tasks(n: int, values: int) -> int:
    """How many tasks spread unsorted 1-D samples, each on so many values; 0 to sort them."""
    if values > min(2 * n, 1 << 19):
        return 0
    return max(1, min(n // max(2 * values, 1 << 14), max(16, n >> 20)))


def sorting_pays(m: int, d: int) -> bool:
    """Whether gathering gains more from cache than it costs to sort the queries by tile."""
    return d == 3 and m > 20_000


def group_size(m: int, largest: int) -> int:
    """How many of m queries make a task of a mixed-precision sum."""
    return min(LEAF << (m // (_TASKS_FOR_BALANCE * LEAF // 2)).bit_length(), largest)


def panel_size(n: int, row_bytes: int) -> int:
    """How many samples a matrix product takes at once. Two such panels stay in cache."""
    return 64 * min(max(4096 // row_bytes, 1), 16, -(-n // 64))


def split_products(m: int, row_bytes: int, panel: int, together: int) -> tuple[int, int]:
    """How many of m queries, a multiple of `together`, and how many panels make a task of it."""
    groups = max(min(m // 48, 8), -(-m // min(max(360_000 // row_bytes, 96), 192)))
    size = together * -(-m // (together * (groups + groups % 2)))
    return size, max(64 * _PRODUCTS_PER_TASK[1] // (size * panel * (row_bytes + 64)), 1)


def leaves_per_run(d: int) -> tuple[int, int]:
    """The most and the fewest leaves that a query meets in one go."""
    most = 1 << max(
        0, (136 // (d + 2)).bit_length() - 1
    )  # under 32 KB, with two queries' distances
    return most, min(most, 1 if d < 4 else 2 if d < 8 else 4)  # boxes prune less as d grows


def smallest_box(profile: Profile, d: int) -> float:
    """The squared diagonal below which splitting a node prunes too little to pay."""
    if d == 1 and adds_whole_nodes(profile, d):
        return 0.0
    diagonal = 0.25 if profile.shape.compact else 8.0 if profile.shape.kinked else 3.0
    return (diagonal * profile.radius) ** 2


def split_pairs(m: int, values: int, prune: bool) -> tuple[int, int]:
    """Into how many parts to split the samples, and how many blocks of queries make a task."""
    least, most = _PRODUCTS_PER_TASK
    n_blocks = -(-m // LEAF)
    per_block = values * min(m, LEAF)
    if per_block * n_blocks < 2 * least and m < 2048:
        return 1, n_blocks
    n_parts = 1
    if not prune:  # a pruned sum needs all its samples in one task, to know what it may drop
        wanted = max(min(_TASKS_FOR_BALANCE // n_blocks, per_block // least), per_block // most, 1)
        n_parts = 1 << (wanted.bit_length() - 1)
    blocks = max(n_blocks // (8 * _TASKS_FOR_BALANCE), min(least // per_block, 32))
    return n_parts, max(1, min(blocks, most // per_block))


def leaves_per_part(shape: tuple[int, ...], prune: bool) -> int:
    """The size of the parts that meet in pairs in a symmetric sum."""
    n_leaves, d, _ = shape
    most = max(1, int((1024 if prune else 256) / math.sqrt(d + 8)))
    wanted = min(max(n_leaves // 32, 8), most)
    return 1 << (wanted.bit_length() - 1)


def symmetry_pays(size: SumSize, share: float) -> bool:
    """Whether halving the pairs beats adding whole nodes, which a symmetric sum cannot do."""
    return size.n * share < 100 * 4 ** min(size.d, 16)


def is_small(n: int, m: int, d: int) -> bool:
    """Whether a sum is so short that threads and trees would only add to their own overhead."""
    return n * d <= 4096 and n * m * (d + 8) < 2e6 and m * d < 8192


def copying_samples_pays(n: int, m: int, d: int) -> bool:
    """Whether on a domain the samples' images cost less than those of m queries."""
    return d <= HIGHEST_TRANSFORM_DIMENSION and m > max(n / 8, 64)


def merging_pays(rows: int, others: int) -> bool:
    """Whether to look for ties among some rows, each of which is paired with so many others."""
    return others >= 400 and rows * others > 1e6


def probe_size(n: int, m: int) -> int:
    """How many samples to look at, for a few percent of the direct sum's time."""
    return min(max(n * m >> 16, 128), 1024)
