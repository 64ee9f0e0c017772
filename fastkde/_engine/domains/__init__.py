"""Densities with bounds and periods."""
