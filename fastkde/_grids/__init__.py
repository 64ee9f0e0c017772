"""Kernel sums on a grid. Each route bounds its own error, and `grid.py` judges it."""
