"""Forcing a neighbour search down one route, whatever its size."""

from unittest import mock

from fastkde._engine.neighbours import search

_PACKETS = {"_TIME_OF_A_TREE": 0, "_TIME_OF_PACKETS": 0}
ROUTES = {
    "scan": {"_MOST_SCANNED": 10**9, "_TIME_OF_A_TREE": 10**18},
    "descents": {"_TIME_OF_A_TREE": 0, "_TIME_OF_PACKETS": 10**18, "_WIDE": 10**9},
    "packets": {**_PACKETS, "_SHARE_WORTH_SKETCH": 2, "_SHARE_NOT_WORTH_PRUNING": 2},
    "sketched packets": {**_PACKETS, "_SHARE_WORTH_SKETCH": -1, "_SHARE_NOT_WORTH_PRUNING": 2},
    "brute force": {**_PACKETS, "_SHARE_WORTH_SKETCH": -1, "_SHARE_NOT_WORTH_PRUNING": -1},
}


def forced(route):
    return mock.patch.multiple(search, **ROUTES[route])
