"""Choosing an estimate from the data. `selectors.choose` is the way in."""
