"""Nearest-neighbour searches, and the densities and votes made from them."""
