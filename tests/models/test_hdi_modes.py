"""`hdi` and `modes` against closed forms, fine tables of the density, and mean shift."""

import numpy as np
import pytest
from scipy import signal, stats

from fastkde import KDE

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=300)
LINES = {
    "bumpy": (KDE(0.05), NORMAL),
    "heavy tails": (KDE(0.3), RANDOM.standard_cauchy(300)),
    "adaptive": (KDE(0.3, adaptive=True), RANDOM.standard_cauchy(300)),
    "warped": (KDE(0.4, warp="log"), np.exp(3 * NORMAL)),
    "both ends": (KDE(0.8, warp="logit"), RANDOM.beta(0.4, 0.4, 300)),
    "far apart": (KDE(0.5), NORMAL + 1e8 * (np.arange(300) % 3)),
    "cycle": (KDE(0.3, period=6), NORMAL),
    "compact": (KDE(0.5, kernel="epanechnikov"), NORMAL),
    "steps": (KDE(0.5, kernel="tophat"), NORMAL),
    "uniform": (KDE(50, bounds=(-4, 4)), NORMAL),
    "tiny units": (KDE(3e-151), 1e-150 * NORMAL),
}


@pytest.mark.parametrize("case", LINES)
def test_intervals_hold_their_mass_and_the_highest_densities(case):
    model = LINES[case][0].fit(LINES[case][1])
    draws = model.sample(5000, random_state=0)
    logs = model.score_samples(draws)
    for mass in (0.001, 0.5, 0.95, 0.9999):
        low, high = model.hdi(mass).T
        assert model.probability(low, high).sum() == pytest.approx(mass, abs=1e-6)
        assert (np.diff(low) > 0).all()
        inside = (((draws >= low) == (draws <= high)) == (low <= high)).any(axis=1)
        level = np.sort(logs)[-max(inside.sum(), 1)]
        wrong = np.where(inside, logs < level - 1e-4, logs > level + 1e-4)
        assert wrong.sum() <= (2 if case == "steps" else 0)  # a step may be ever so narrow


@pytest.mark.parametrize("rtol", [0, 1e-6, 1e-2])
@pytest.mark.parametrize("algorithm", ["tree", "transform"])
def test_errors_in_the_sums_do_not_break_an_interval_up(rtol, algorithm):
    model = KDE(0.3, rtol=rtol, algorithm=algorithm).fit(stats.norm.ppf(np.arange(0.5, 999) / 999))
    for mass in (1e-12, 0.3, 0.9, 1 - 1e-9):
        ((low, high),) = model.hdi(mass)
        assert model.cdf(high) - model.cdf(low) == pytest.approx(mass, abs=1e-6)


def test_intervals_have_their_closed_forms():
    z = stats.norm.ppf(0.95)
    assert KDE(2).fit([0, 50]).hdi(0.9).ravel() == pytest.approx(
        [-2 * z, 2 * z, 50 - 2 * z, 50 + 2 * z], abs=1e-4
    )
    assert KDE(1, bounds=(0, None)).fit([0]).hdi(0.9).tolist() == [[0, pytest.approx(z)]]
    assert KDE(1, period=24).fit([0]).hdi(0.9).tolist() == [pytest.approx([24 - z, z])]
    low, high = KDE(1, warp="log").fit([1]).hdi(0.9)[0]
    assert stats.lognorm.pdf(low, 1) == pytest.approx(stats.lognorm.pdf(high, 1), rel=1e-4)
    assert KDE(2, kernel="hypercube").fit([0]).hdi(0.25).shape == (1, 2)


@pytest.mark.parametrize("case", ["bumpy", "heavy tails", "adaptive", "warped", "compact"])
def test_modes_on_a_line_are_the_peaks_of_a_fine_table(case):
    model, x = LINES[case][0].fit(LINES[case][1]), LINES[case][1]
    fine = np.linspace(x.min() - 1, x.max() + 1, 100_001)
    fine = np.geomspace(x.min() / 10, x.max(), 50_001) if case == "warped" else fine
    logs = model.score_samples(fine).clip(-1e3)
    peaks = signal.find_peaks(logs, prominence=1e-4)[0]
    modes = model.modes()
    assert (np.diff(model.pdf(modes)) <= 0).all()
    assert len(peaks) <= len(modes) <= len(signal.find_peaks(logs)[0])
    assert (np.abs(fine[peaks] - modes).min(axis=0) <= np.gradient(fine)[peaks]).all()


@pytest.mark.parametrize("d", [2, 3])
def test_modes_are_where_mean_shift_ends(d):
    Z = np.random.default_rng(d).standard_t(3, (80, d))
    ends = Z
    for _ in range(3000):
        weights = np.exp(-2 * np.square(ends[:, None] - Z).sum(axis=2))
        ends = weights @ Z / weights.sum(axis=1, keepdims=True)
    mixing = np.triu(np.ones((d, d))) * [1e4, 1e-3, 1][:d]
    modes = KDE(mixing.T @ mixing / 4).fit(Z @ mixing).modes() @ np.linalg.inv(mixing)
    distances = np.linalg.norm(ends[:, None] - modes, axis=2)
    assert distances.min(axis=1).max() < 2e-3
    assert len(modes) == len(set(distances.argmin(axis=1)))


def test_modes_of_warps_bounds_cycles_and_plateaus():
    assert KDE([1, 2], warp="log").fit([[1, 1]]).modes().tolist() == [
        pytest.approx(np.exp([-1, -4]), rel=1e-3)
    ]
    edge = KDE(1, bounds=[(0, None), None], period=[None, 24]).fit([[0.5, 23.5], [0.5, 0.3]])
    assert edge.modes().tolist() == [[0, pytest.approx(23.9, abs=1e-3)]]
    assert KDE(1, period=24).fit([0]).modes().shape == (1, 1)
    assert KDE(50, bounds=[(0, 1)] * 2).fit([[0.5, 0.5]]).modes().shape == (1, 2)
    assert KDE(1, kernel="tophat").fit([[0, 0], [5, 5]]).modes().shape == (2, 2)


def test_other_widths_are_refused():
    with pytest.raises(ValueError, match="hdi needs one column"):
        KDE(1).fit([[0, 0]]).hdi(0.5)
    with pytest.raises(ValueError, match="at most 3 columns"):
        KDE(1).fit([[0, 0, 0, 0]]).modes()
