"""Means and covariances, and the normal distribution that they stand for."""
