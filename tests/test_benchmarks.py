"""The benchmark harness, with made-up results. Nothing is timed here."""

import numpy as np

from benchmarks import report, sweep, sweep_design
from benchmarks.case import Data, absolute_error, spot_check
from benchmarks.measure import OURS
from benchmarks.sweep_calls.call import KERNELS
from benchmarks.sweep_calls.neighbours import METRICS
from benchmarks.topics import select


def results(ours, *peers):
    sides = {OURS: ours, **{f"peer {seconds}": seconds for seconds in peers}}
    rest = {"share": 1.0, "megabytes": 2.0, "error": 0.0}
    return {side: {"seconds": seconds, **rest} for side, seconds in sides.items()}


def test_a_refresh_replaces_one_row_and_losses_are_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "SAVED", tmp_path / "results.json")
    monkeypatch.setattr(report, "PAGE", tmp_path / "benchmarks.md")
    first, second = select(["gaussian-fit-3"])
    report.save(first, results(1, 70))
    report.save(second, results(2, 9, 1))
    report.save(first, results(1, 50))
    report.write_page()
    page = report.PAGE.read_text(encoding="utf-8")
    assert "| **50x** | 8x | peer 50 | 1 s vs 50 s |" in page
    assert "| **0.5x** | 3x (missed) | peer 1 |" in page
    assert "Comparisons: 2. Missed targets: 1. Losses: 1." in page
    assert "0.5x peer 1" in (tmp_path / "benchmarks.svg").read_text(encoding="utf-8")


def test_a_spot_check_compares_like_with_like():
    data = Data(Q=np.arange(1000.0))
    error = spot_check(lambda data: 2 * data.Q, absolute_error)
    assert error(data, 2 * data.Q) == 0
    assert error(data, 2 * data.Q + 0.5) == 0.5
    assert np.isnan(error(data, np.full(1000, np.nan)))


def test_the_sweep_gives_each_call_every_choice_and_kind_of_data():
    names = [job.name for job in sweep_design.jobs()]
    assert len(set(names)) == len(names)
    wanted = {
        "query": ["k1", "k1000", *METRICS, "32d", "1e6"],
        "kde": [*KERNELS, "weighted"],
        "grid": [*KERNELS, "weighted", "wide"],
    }
    for call, words in wanted.items():
        found = {word for name in names if name.startswith(call) for word in name.split("-")}
        assert found >= {*words, "skewed", "tied", "frame"}


def test_the_sweep_page_lists_every_shortfall_worst_first(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "SAVED", tmp_path / "sweep.json")
    monkeypatch.setattr(sweep, "PAGE", tmp_path / "sweep.md")
    names = [job.name for job in sweep_design.jobs() if job.name.startswith("window")]
    for name, ratio in [(names[-1], 1.5), (names[0], 0.5), (names[1], 1.5)]:
        sweep.write_page({name: {"seconds": 1.0, "peer": "peer", "ratio": ratio}})
    page = sweep.PAGE.read_text(encoding="utf-8")
    assert "| `window` | 0.5x, 1x |  | 1.5x, 1.5x |" in page
    assert f"| `{names[0]}` | 0.5x | 1 s | peer |\n| `{names[-1]}` | 1.5x |" in page
    assert names[1] not in page
