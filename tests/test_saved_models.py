"""Pickles of every format open, answer as they did, and name only what will always exist."""

import io
import json
import pickle

import numpy as np
import pytest

import fastkde
from fastkde._inputs.pickles import FORMAT
from tests.saved_models import FIXTURES, answers, fitted_models

SAVED = sorted(FIXTURES.glob("format_*/*.pickle"))
LASTING = {
    "fastkde": set(fastkde.__all__),
    # What NumPy itself writes for arrays and scalars, and so keeps for its own pickles.
    "numpy": {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar"},
    # The bandwidth rules of `gaussian_kde`.
    "builtins": {"getattr"},
    "functools": {"partial"},
    "_operator": {"pos"},
}


class LastingNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        home = "numpy" if module.startswith("numpy.") else module
        assert name in LASTING.get(home, ()), f"{module}.{name}"
        return super().find_class(module, name)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_answers_as_it_did(path):
    model = LastingNamesOnly(io.BytesIO(path.read_bytes())).load()
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(answers(model), expected, rtol=0, atol=1e-5, equal_nan=False)


def test_new_pickles_name_only_what_will_last():
    for name, model in fitted_models().items():
        assert (FIXTURES / f"format_{FORMAT}" / f"{name}.pickle") in SAVED
        expected = answers(model)  # and whatever that builds must stay out of the pickle
        assert answers(LastingNamesOnly(io.BytesIO(pickle.dumps(model))).load()) == expected
