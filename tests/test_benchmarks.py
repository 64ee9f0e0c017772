"""The benchmark harness, with made-up results and a made-up clock. Nothing is timed here."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks import datasets, report, results, runner, sweep, topics
from benchmarks.case import (
    OURS,
    Case,
    Data,
    Peer,
    absolute_error,
    last_release,
    spot_check,
    tail_check,
)
from benchmarks.measure import measure
from benchmarks.quality import estimators, known, page
from benchmarks.topics import neighbour_peers, neighbours, questions, sum_peers, window
from benchmarks.worker import Failure, Worker
from tests.oracles.kernel_sum import log_density

CASES = {case.name: case for case in topics.CASES}


def made_up_row(name, seconds, error=0.0):
    """The row of a case whose sides take these times."""
    case = CASES[name]
    times = dict(zip(case.sides(), seconds, strict=True))
    rest = {"share": 1.0, "megabytes": 2.0, "error": error, "queries": 1000}
    row = runner.run_case(case, lambda _, side, to_beat: {"seconds": times[side], **rest})
    return row | {"run": "One machine.", "release": "abc1234"}


@pytest.fixture
def published(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "SAVED", results.Saved(tmp_path / "results.json"))
    monkeypatch.setattr(report, "PAGE", tmp_path / "benchmarks.md")

    def publish(name, *arguments):
        report.SAVED.put(name, made_up_row(name, *arguments))
        report.write_page()
        return report.PAGE.read_text(encoding="utf-8")

    return publish


def test_the_page_shows_the_fastest_peer_the_last_release_and_every_loss(published):
    published("kde-cities", [1, 70, 80, 1])
    published("gaussian-fit-32d", [2, 1, 2])
    text = published("kde-cities", [1, 60, 51.7, 1.234])
    peers = "FINUFFT, σ = 2.0 (next: FINUFFT, σ = 1.25, 60x)"
    assert f"| 1,000 | **52x** | 2.0x | {peers} | 1.0 s vs 52 s |" in text
    assert "| **1.2x** |  | the last release |" in text
    assert "| **0.50x** | 3.0x (missed) | numpy.cov |" in text
    assert "Of 2 comparisons with other libraries, we lose 1. Of 2 targets, we miss 1." in text
    assert "- Fitting a Gaussian to 1e6 × 32: 0.50x numpy.cov, where the target is 3.0x." in text
    assert "slower than the last release" not in text
    assert "h = 0.5°: 0.50x the last release." in published("kde-cities", [1, 60, 50, 0.5])
    assert "0.50x numpy.cov" in report.PAGE.with_suffix(".svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("error", [1e-3, math.nan])
def test_a_wrong_answer_removes_the_old_figure(published, error):
    assert "**70x**" in published("kde-cities", [1, 70, 80, 1])
    text = published("kde-cities", [1, 70, 80, 1], error)
    assert "70x" not in text
    assert "- `kde-cities`: wrong answer" in text
    assert not report.PAGE.with_suffix(".svg").exists()


@pytest.mark.parametrize(
    ("number", "text"),
    [(3_798_009, "3,800,000"), (187, "190"), (9.96, "10"), (2, "2.0"), (0.0456, "0.046")],
)
def test_figures_have_two_digits(number, text):
    assert results.two_digits(number) == text


@pytest.mark.parametrize(("query_cost", "share"), [(1e-2, 0.0048), (1e-5, 1)])
def test_only_the_query_time_of_a_slow_peer_is_scaled_up(query_cost, share):
    now = [0.0]

    def spend(seconds, answer=None):
        now[0] += seconds
        return answer

    peer = Peer("slow", lambda _, d: spend(query_cost * len(d.Q), d.Q), lambda _: spend(0.25))
    data = Data(np.zeros(5), np.arange(10_000.0))
    case = Case("", "", lambda: data, None, [peer], spot_check(lambda d: d.Q, absolute_error), 0)
    found = measure(case, peer, data, clock=lambda: now[0])
    assert found["seconds"] == pytest.approx(0.25 + 10_000 * query_cost)
    assert (found["share"], found["queries"], found["error"]) == (share, 10_000, 0)


def test_both_sides_time_the_same_share_and_a_first_call_is_not_scaled_up():
    now, asked = [0.0], []

    def call(built, data):
        now[0] += 1e-3 * len(data.Q) + (0 if built else 2)
        built.append(True)
        asked.append(data.Q)
        return data.Q

    data, error = Data(np.zeros(5), np.arange(80_000.0)), spot_check(lambda d: d.Q, absolute_error)
    case = Case("", "", None, call, [last_release(0.01)], error, 0, fit=lambda _: [], share=0.01)
    for side in case.sides().values():
        found = measure(case, side, data, clock=lambda: now[0])
        assert (found["seconds"], found["share"]) == pytest.approx((2 + 80, 0.01))
    np.testing.assert_array_equal(asked[0], asked[-1])
    assert asked[0].mean() == pytest.approx(data.Q.mean())


def test_the_checks_compare_like_with_like_and_look_at_the_tail():
    data = Data(Q=np.arange(1000.0))
    spread, tails = spot_check(lambda d: 2 * d.Q, absolute_error), tail_check(lambda d: 2 * d.Q)
    assert spread(data, 2 * data.Q) == tails(data, 2 * data.Q) == 0
    assert spread(data, 2 * data.Q + 0.5) == 0.5
    assert tails(data, np.where(data.Q == 333, -1, 2 * data.Q)) == 667
    assert np.isnan(tails(data, np.where(data.Q == 333, np.nan, 2 * data.Q)))


def test_a_worker_uses_the_given_package_and_outlives_faults(tmp_path):
    (tmp_path / "fastkde").mkdir()
    source = "__all__ = []\ndef age():\n    print('noise')\n    return 'old'\n"
    (tmp_path / "fastkde" / "__init__.py").write_text(source)
    with Worker(tmp_path) as worker:
        with pytest.raises(Failure, match="took over"):
            worker.call("time:sleep", 600, cap=0.1)
        with pytest.raises(Failure, match="ended its process"):
            worker.call("os:_exit", 1, cap=600)
        with pytest.raises(Failure, match="raised ValueError"):
            worker.call("math:sqrt", -1, cap=600)
        assert worker.call("fastkde:age", cap=600) == "old"


def test_rows_and_their_sides_have_distinct_names():
    for cases in (topics.CASES, sweep.CASES):
        assert len({case.name for case in cases}) == len(cases)
        assert all(len(case.sides()) == len(case.peers) + 1 > 1 for case in cases)
        assert all(next(iter(case.sides())) == OURS for case in cases)


def test_the_peers_that_are_written_here_do_the_whole_job():
    line = dataclasses.replace(datasets.normals(3000, 200, 1)(), extra=0.1)
    assert window.count_on_a_line(line).tolist() == window.count_naively(line)
    kth = neighbours.smallest(line, 30)[:, -1]
    np.testing.assert_allclose(neighbour_peers.kth_on_a_line(line, 30), kth, rtol=1e-14)
    for kernel in questions.KERNEL_CDFS:
        expected = questions.naive_cdf(line, kernel)
        np.testing.assert_allclose(questions.binned_cdf(line, kernel), expected, atol=1e-4)
    for bandwidth in (0.1, 1):
        wide = dataclasses.replace(datasets.normals(3000, 150, 40)(), extra=bandwidth)
        expected = log_density(wide.X, wide.Q, bandwidth)
        np.testing.assert_allclose(sum_peers.matrix_product(wide), expected, rtol=1e-12)


@pytest.mark.parametrize("name", known.DENSITIES)
def test_a_known_density_matches_its_draws(name):
    """E q / p under p is the mass of q, for any q that has lighter tails."""
    density = known.DENSITIES[name]
    X = density.draw(20_000, np.random.default_rng(0))
    logs = density.log_density(X)
    narrow = stats.multivariate_normal(X[np.argsort(logs)[-5000]], np.cov(X.T) / 4)
    inner, floor = narrow.rvs(20_000, 1).reshape(X.shape), np.quantile(logs, 0.05)
    with np.errstate(all="ignore"):
        mass = np.mean(density.log_density(inner) > floor)
    ratios = np.exp(narrow.logpdf(X) - logs) * (logs > floor)
    assert ratios.mean() == pytest.approx(mass, abs=0.02 + 3 * stats.sem(ratios))


def test_total_variation_of_a_grid_that_is_a_shifted_normal():
    Q, axis = stats.norm.ppf(np.linspace(0, 1, 5002)[1:-1]), np.linspace(-8, 9, 2000)
    logs = estimators.from_grid([axis], 7 * stats.norm.pdf(axis, 1), Q[:, None])
    expected = 2 * stats.norm.cdf(0.5) - 1
    assert known.total_variation(stats.norm.logpdf(Q), logs) == pytest.approx(expected, abs=1e-3)


def test_the_quality_page_names_losses_and_failures():
    ours = dict(zip(estimators.OURS, ([0.04, 0.04], [0.05, 0.05], [0.021, 0.021]), strict=True))
    found = {"known/normal/200": ours | {"getdist": [0.02, None], "ArviZ": [None, None]}}
    text = page.text(found, "")
    assert "| 1-D, normal | 200 | 4.0 | 5.0 | 2.1 | **2.0**† |  | failed |" in text
    assert "- `KDE()`:\n  - 1-D, normal at n = 200 (2.0 times that of getdist)\n" in text
    assert "- `AutoDensity()`: none." in text
