"""The script for other platforms passes here, and leaves out no public name."""

import inspect
import re

import pytest

import fastkde
from tests import smoke


@pytest.mark.parametrize("check", smoke.CHECKS)
def test_a_check_passes(check):
    check()


def test_every_public_name_is_used():
    public = {
        f"{module}.{name}"
        for module in ("plot", "dask")
        for name in getattr(fastkde, module).__all__
    }
    used = re.findall(r"fastkde\.([\w.]+)", inspect.getsource(smoke))
    assert {*fastkde.__all__, *public} - set(used) == set()
