"""The stack of `AutoDensity`: candidate densities, their scores on held-out rows, and weights."""
