"""Exact counts and total weights in boxes, which are the hypercube kernel's sums."""
