"""Under a memory cap, work past a limit is refused with a message, and wide work below it runs."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced on Linux")

REFUSED = {
    "KDE(1).fit(endless)": "2,000,000,000 rows",
    "KDE(1).fit(endless, sample_weight=endless)": "2,000,000,000 rows",
    "KDE(1).fit(np.broadcast_to(1.0, (10**8, 100)))": "8,589,934,592 values",
    "kde(endless)": "2,000,000,000 rows",
    "KDE(1).fit(few).score_samples(endless)": "2,000,000,000 rows",
    "KDE(1, period=9).fit(few).score_samples(endless)": "2,000,000,000 rows",
    "KDE(1).fit(few).cdf(endless)": "2,000,000,000 rows",
    "KDE(1).fit(few).ppf(endless)": "2,000,000,000 rows",
    "KDE(1).fit(few).probability(0, endless)": "2,000,000,000 rows",
    "KDE(1).fit(few).sample(10**12)": "Drawing so many points",
    "KDE(1).fit(few).sample(10**30)": "Drawing so many points",
    "KDE(1).fit(few).grid(10**10)": "268,435,456 points",
    "KDE(1, period=9).fit(few).grid(10**10)": "268,435,456 points",
    "KDE(1).fit(wide[:, :32]).grid()": "268,435,456 points",
    "KDE(1).fit(wide).grid(1)": "at most 32 axes",
    "KDE(1).fit(wide).bandwidth_matrix_": "is 10,000",
    "KDE(1).fit(np.broadcast_to(1.0, (2, 10**9)))": "limit is 100,000",
    "KDE(1, bounds=(0, None)).fit([1e308])": "within ±1e+302",
    "KDE(5e-324, kernel='hypercube').fit(few).cdf(1)": "from 1e-305 to 1e+305",
    "KDE(1e308).fit(few).probability(0, 1)": "from 1e-305 to 1e+305",
    "KernelDensity(bandwidth=1e-99, metric='haversine').fit([[0, 0]]).score([[0, 0]])": "at least",
    "KDE(1e6, kernel='tophat', period=1).fit(few).pdf(0)": "100,000 images",
    "KDE('scott').fit(wide)": "singular",
    "KDE('silverman').fit(wide[:, :9000])": "singular",
    "KDTree(endless)": "2,000,000,000 rows",
    "KDTree(few).query(endless)": "2,000,000,000 rows",
    "KDTree(few).kth_distance(endless, 1)": "2,000,000,000 rows",
    "KDTree(many).query(many, k=len(many))": "Listing k neighbours",
    "KDTree(many).query_radius(many, np.inf)": "Listing the samples within r",
    "window_count(endless, few, 1)": "2,000,000,000 rows",
    "window_count(few, endless, 1)": "2,000,000,000 rows",
    "knn_density(endless, few, 1)": "2,000,000,000 rows",
    "KNNDensity().fit(endless)": "2,000,000,000 rows",
    "KNNClassifier().fit(endless, endless)": "2,000,000,000 rows",
    "BayesClassifier().fit(endless, endless)": "2,000,000,000 rows",
    "GaussianDensity().fit(wide)": "is 10,000",
    "GaussianDensity(covariance_type='diag').fit(wide).covariance_": "is 10,000",
    "GaussianDensity().fit(few).sample(10**12)": "Drawing so many points",
    "GaussianDensity().fit(few).score_samples(endless)": "2,000,000,000 rows",
    "gaussian_kde(endless)": "2,000,000,000 rows",
    "gaussian_kde(few)(endless)": "2,000,000,000 rows",
    "gaussian_kde(few).resample(10**12)": "Drawing so many points",
    "KernelDensity().fit(endless[:, None])": "2,000,000,000 rows",
    "KernelDensity().fit(few[:, None]).sample(10**12)": "Drawing so many points",
}
# One square matrix for these columns would take 3.2 GB.
DONE = [
    "KDE(1).fit(wide).score_samples(wide)",
    "KDE(1, kernel='cosine').fit(wide).sample(3)",
    "KDE(1).fit(wide).probability(None, 1)",
    "KDE().fit(wide).loo_score_samples()",
    "KDE('likelihood_cv').fit(wide)",
    "KDE(1, kernel='hypercube', bounds=[(0, 1)] + [None] * (D - 1)).fit(wide).pdf(wide)",
    "KDE(1, period=[1] + [None] * (D - 1)).fit(wide).pdf(wide)",
    "KNNDensity().fit(wide).score_samples(wide)",
    "GaussianDensity(covariance_type='diag').fit(wide).sample(3)",
    "BayesClassifier().fit(wide, np.arange(len(wide)) % 2).predict(wide)",
]

PROGRAM = """
import json, resource, sys
import numpy as np
from fastkde import *

D = 20_000
few, many, endless = np.arange(5.0), np.arange(1e5), np.broadcast_to(1.0, 2**31)
wide = np.random.default_rng(0).random((12, D))
KDE(1).fit(few).pdf(few), np.linalg.cholesky(np.eye(2))  # the libraries map their memory
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
outcomes = {}
for call in json.load(sys.stdin):
    try:
        eval(call)
        outcomes[call] = "done"
    except (ValueError, MemoryError) as error:
        outcomes[call] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def outcomes():
    # Each thread takes address space of its own.
    environment = {**os.environ, "NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    calls, command = json.dumps([*REFUSED, *DONE]), [sys.executable, "-c", PROGRAM]
    output = subprocess.check_output(command, input=calls, text=True, env=environment, timeout=600)
    return json.loads(output)


@pytest.mark.parametrize("call", REFUSED)
def test_work_past_a_limit_is_refused(outcomes, call):
    assert REFUSED[call] in outcomes[call]


@pytest.mark.parametrize("call", DONE)
def test_wide_data_needs_no_square_matrix(outcomes, call):
    assert outcomes[call] == "done"
