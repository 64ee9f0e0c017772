"""A pytest plugin under which the drop-ins never run out of patience, and nothing may compile."""

import os

from fastkde._runtime import patience


def pytest_configure(config):
    patience.COMPILING_SECONDS = float("inf")
    os.environ["FASTKDE_FORBID_COMPILING"] = "1"
