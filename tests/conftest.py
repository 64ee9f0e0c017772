"""Property-based tests are seeded and quick. `--hypothesis-profile=long` searches much further.

The drop-ins always use their compiled loops here. `compat/test_cold_start.py` tests the other way.
"""

from hypothesis import HealthCheck, settings

from fastkde._runtime import patience

patience.COMPILING_SECONDS = 0.0

_SHARED = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_SHARED)
settings.register_profile("long", max_examples=2000, **_SHARED)
settings.load_profile("quick")
