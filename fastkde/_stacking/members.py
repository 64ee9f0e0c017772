"""The members of a stack, as plain descriptions from which their models are built."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._mixtures.em import Restraint
from fastkde._mixtures.mirrors import moved_inside
from fastkde._mixtures.starts import Scales
from fastkde._models.estimate import Estimate, build_model
from fastkde._models.model import Model
from fastkde._stacking.frames import Frame
from fastkde._stacking.observations import Blurred

_RTOL = 1e-6 / 4  # each mixture round a kernel sum doubles it
# The powers of two by which the background's Gaussians are wider than the data.
_WIDENINGS = np.array([1, 3, 5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 450])
_TAIL_POWER = 2.5  # so that the background has a variance
_WIDEST = 1e290


class Background(NamedTuple):
    """Ever wider Gaussians, whose tails fall as a power, so that no point has an absurd score."""

    frame: Frame
    components: Components

    @staticmethod
    def around(scales: Scales, domain: Domain | None) -> Background:
        with np.errstate(over="ignore"):
            roots = np.ldexp(scales.spreads, _WIDENINGS[:, None])
            roots = np.minimum(roots, _WIDEST * scales.unit)
        log_shares = -_TAIL_POWER * np.log(2) * _WIDENINGS
        means = np.tile(scales.centres, (len(roots), 1))
        return Background(
            Frame(None, domain), Components(log_shares, means, roots[:, None], scales.unit)
        )

    def model(self) -> Model:
        return self.frame.model(self.components)

    def describe(self) -> str:
        return "heavy-tailed background"


class Mixtures(NamedTuple):
    """The mean of several Gaussian mixtures of one size, which EM took to different optima."""

    frame: Frame
    components: Components
    n_fits: int
    restraint: Restraint
    log_floor: float  # a row with a lower density in the frame is an outlier, and is not fitted

    @property
    def n_components(self) -> int:
        """Of each mixture."""
        return len(self.components.means) // self.n_fits

    @property
    def n_parameters(self) -> int:
        """Of each mixture."""
        return self.components.mixture(0, self.n_fits).n_parameters()

    def model(self) -> Model:
        image, components = self.frame.image, self.components
        return self.frame.model(components if image is None else moved_inside(components, image))

    def describe(self) -> str:
        K, diagonal = self.n_components, self.components.diagonal and len(self.components.unit) > 1
        name = "diagonal Gaussian" if diagonal else "Gaussian"
        return name if K == 1 else f"mixture of {K} {name}s"


class Kernels(NamedTuple):
    """A Gaussian kernel estimate on some or all of the samples."""

    frame: Frame
    bandwidth: Bandwidth
    samples: Blurred

    def model(self) -> Model:
        (points, weights, _), (warp, domain) = self.samples, self.frame
        if weights is not None and not weights.all():
            points, weights = points[weights > 0], weights[weights > 0]
        if domain is not None and domain.outside(points) is not None:
            points = domain.fold(points.copy())
        # With no history of calls to go by, a copy answers with the same bits.
        setting, calls = (points, weights, GAUSSIAN, _RTOL), {-1: np.inf}
        return build_model(Estimate(self.bandwidth, warp), domain, *setting, early_calls=calls)

    def describe(self) -> str:
        scales = self.bandwidth.scales
        shown = ", ".join(f"{scale:.3g}" for scale in scales[:3]) + ", ..." * (len(scales) > 3)
        return f"kernel estimate of bandwidth {shown}"


Member = Background | Mixtures | Kernels


def member_state(member: Member) -> dict[str, Any]:
    """Plain values, for a pickle."""

    def plain(value: Any) -> Any:
        if hasattr(value, "state"):
            return value.state()
        return value._asdict() if isinstance(value, tuple) else value  # type: ignore[attr-defined]

    kind = next(name for name, own in _KINDS.items() if isinstance(member, own))
    return {"kind": kind, **{name: plain(value) for name, value in member._asdict().items()}}


def member_from(state: dict[str, Any]) -> Member:
    kind = _KINDS[state["kind"]]
    return kind(*(_READERS.get(name, lambda same: same)(state[name]) for name in kind._fields))


_KINDS: dict[str, Any] = {"background": Background, "mixtures": Mixtures, "kernels": Kernels}
_READERS: dict[str, Any] = {
    "frame": Frame.from_state,
    "bandwidth": lambda state: Bandwidth(**state),
    "components": lambda state: Components(**state),
    "samples": lambda state: Blurred(**state),
    "restraint": lambda state: Restraint(**state),
}
