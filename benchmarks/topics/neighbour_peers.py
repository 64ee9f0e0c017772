"""Other libraries' searches. Each takes k, and its peer gives the sorted distances."""

import functools
import os

import numpy as np
from llvmlite.binding import get_host_cpu_features

from benchmarks.case import Peer

CORES = os.cpu_count()
_CELLS = 1 << 16  # NumPy sorts 16-bit keys by radix


def pykdtree(k):
    def fit(data):
        from pykdtree.kdtree import KDTree

        return KDTree(data.X)

    return Peer("pykdtree", lambda tree, data: tree.query(data.Q, k)[0], fit)


def nanoflann(k):
    def fit(data):
        from napf import KDT

        return KDT(data.X, nthread=CORES)

    def call(tree, data):
        return np.sqrt(tree.knn_search(data.Q, k, nthread=CORES)[0])

    return Peer("nanoflann", call, fit)


def scipy(k):
    def fit(data):
        from scipy.spatial import cKDTree

        return cKDTree(data.X, balanced_tree=False)

    return Peer("SciPy", lambda tree, data: tree.query(data.Q, k, workers=CORES)[0], fit)


def cell_order(points):
    """An order that keeps close points together, and is cheap to find."""
    side, keys = int(_CELLS ** (1 / points.shape[1])), np.zeros(len(points), np.uint16)
    for column in points.T:
        low, high = column.min(), column.max()
        keys *= side - 1
        keys += ((column - low) * ((side - 1.001) / (high - low))).astype(np.uint16)
    return np.argsort(keys, kind="stable")


def pykdtree_after_sorting(k):
    def call(data):
        from pykdtree.kdtree import KDTree

        samples, queries = cell_order(data.X), cell_order(data.Q)
        tree, back = KDTree(data.X.take(samples, axis=0)), np.empty_like(queries)
        distances, rows = tree.query(data.Q.take(queries, axis=0), k)
        back[queries] = np.arange(len(queries))
        samples.take(rows).take(back, axis=0)  # the indices are part of the work
        return distances.take(back, axis=0)

    return Peer("pykdtree, after sorting", call)


def brute_force(k):
    def call(data):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(data.X).kneighbors(data.Q)[0]

    return Peer("scikit-learn", call)


@functools.cache
def import_faiss():
    """Its wheel has an old OpenBLAS, which runs SSE code on a processor that it does not know.

    So it is told which kernels suit this one.
    """
    features = get_host_cpu_features()
    if features.get("avx2"):
        kernels = "SkylakeX" if features.get("avx512vl") else "Haswell"
        os.environ.setdefault("OPENBLAS_CORETYPE", kernels)
    import faiss

    return faiss


def faiss(k):
    def call(data):
        Q, X = data.Q.astype(np.float32), data.X.astype(np.float32)
        return np.sqrt(import_faiss().knn(Q, X, k)[0])

    return Peer("FAISS, in float32", call)


def kth_on_a_line(data, k):
    """The k nearest values are consecutive, and a search of the runs' midpoints finds them."""
    x, order = np.sort(data.X[:, 0]), np.argsort(data.Q[:, 0])
    q, distances = data.Q[order, 0], np.empty(len(order))
    first = np.searchsorted((x[:-k] + x[k:]) / 2, q)
    distances[order] = np.maximum(q - x[first], x[first + k - 1] - q)
    return distances


TREES = (pykdtree, nanoflann, scipy)
