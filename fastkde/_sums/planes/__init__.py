"""A Gauss transform for four dimensions, whose nodes are made and used one plane at a time."""
