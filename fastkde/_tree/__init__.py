"""The tree of bounding boxes that sums, windows and neighbour searches walk."""
