"""The loops of the direct sum."""

from fastkde._runtime.parallel import parallel
from fastkde._sums.pairs.leaves import (
    Sources,
    Targets,
    add_leaves,
    add_leaves_both_ways,
    aligned_scratch,
    load_block,
)
from fastkde._sums.profile import Profile
from fastkde._tree.tree import LEAF


@parallel
def sum_directly(
    task: int,
    profile: Profile,
    sources: Sources,
    targets: Targets,
    leaves_per_part: int,
    blocks_per_task: int,
) -> None:
    """Add one part of the samples to the sums of one group of queries."""
    n_leaves, d, _ = sources.tree.leaves.shape
    group, part = divmod(task, len(targets.sums))
    block, scratch = aligned_scratch(d * LEAF), aligned_scratch(2 * sources.most_leaves * LEAF)
    size, end = blocks_per_task * LEAF, min((part + 1) * leaves_per_part, n_leaves)
    for start in range(group * size, min((group + 1) * size, len(targets.order)), LEAF):
        lanes = load_block(targets, start, block)
        for first in range(part * leaves_per_part, end, sources.most_leaves):
            stop = min(first + sources.most_leaves, end)
            add_leaves(profile, sources, targets, first, stop, start, lanes, part, block, scratch)


# The samples are cut into parts of `leaves_per_part`. In each round, part i meets part i XOR
# `round_number`, so every two parts meet once and no two tasks of a round write to the same sums.
@parallel
def sum_directly_both_ways(
    task: int,
    profile: Profile,
    sources: Sources,
    targets: Targets,
    leaves_per_part: int,
    round_number: int,
) -> None:
    """Add each pair between two parts of the samples to the sums of both its samples."""
    n_leaves, d, _ = sources.tree.leaves.shape
    begin = (task ^ round_number) * leaves_per_part
    end = min(begin + leaves_per_part, n_leaves)
    if not task * leaves_per_part <= begin < end:
        return
    block, scratch = aligned_scratch(d * LEAF), aligned_scratch(2 * sources.most_leaves * LEAF)
    # What the other part receives is gathered apart, which keeps rounding small in long sums.
    received = aligned_scratch((end - begin) * LEAF)
    for i in range(len(received)):
        received[i] = 0.0
    for leaf in range(task * leaves_per_part, min((task + 1) * leaves_per_part, n_leaves)):
        lanes = load_block(targets, leaf * LEAF, block)
        for first in range(max(begin, leaf), end, sources.most_leaves):
            stop, theirs = min(first + sources.most_leaves, end), received[(first - begin) * LEAF :]
            add_leaves_both_ways(
                profile, sources, targets, first, stop, leaf * LEAF, lanes, theirs, block, scratch
            )
    for i in range(len(received)):
        targets.sums[0, begin * LEAF + i] += received[i]
