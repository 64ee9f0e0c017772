"""Gaussian sums in mixed precision: float32 for the many small terms, float64 for the large."""
