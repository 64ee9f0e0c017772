"""Each sample's log-density under the stack, with its members fitted again without that sample."""

import numpy as np

from fastkde._runtime.slices import Progress
from fastkde._stacking.members import Kernels, Member, Mixtures
from fastkde._stacking.observations import Blurred
from fastkde._stacking.refit import Training, improved

_FOLDS, _FOLDS_FOR_FEW, _FEW_ROWS = 10, 20, 1000
_HARMLESS_BIAS = 1e-3  # nats, by which a mixture favours the rows that it was fitted to


def held_out_logs(
    member: Member, recorded: np.ndarray, samples: Blurred, kept: np.ndarray
) -> np.ndarray:
    """(n,) at the (n, d) `recorded` rows, each of which has only the share `kept` of its weight."""
    n = len(recorded)
    if (
        isinstance(member, Mixtures)
        and member.n_parameters > _HARMLESS_BIAS * member.restraint.size
    ):
        training = Training(member, samples.points)
    elif not isinstance(member, Kernels):
        return member.model().log_density(recorded)
    count, logs = min(n, _FOLDS_FOR_FEW if n < _FEW_ROWS else _FOLDS), np.empty(n)
    with Progress(count) as progress:
        for step, fold in enumerate(np.array_split(np.random.default_rng(0).permutation(n), count)):
            progress.reach(step)
            left = np.ones(n)
            left[fold] = kept[fold]
            if isinstance(member, Kernels):
                own = member.samples._replace(weights=member.samples.weights_left(left))
                model = member._replace(samples=own).model()
            else:
                model = improved(member, training.gather(samples.weights_left(left)), 1 / 3).model()
            logs[fold] = model.log_density(recorded[fold])
    return logs
