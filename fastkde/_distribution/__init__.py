"""Masses, quantiles and draws of a kernel density."""
