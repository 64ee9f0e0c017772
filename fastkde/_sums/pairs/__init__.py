"""Sums pair by pair, over all the samples or over those that a tree cannot rule out."""
