"""Bandwidths, domains, and the coordinates and groupings of points."""
