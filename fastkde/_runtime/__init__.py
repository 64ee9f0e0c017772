"""Compiling, caching, threads, vectors and progress. Only this package uses Numba's internals."""
