"""Mixtures of Gaussians: their densities, and their fit by expectation-maximisation (EM)."""
