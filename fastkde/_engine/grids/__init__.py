"""Fast routes to kernel sums on a grid. Each bounds its own error, and `grid.py` judges it."""
