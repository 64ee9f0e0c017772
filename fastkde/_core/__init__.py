"""Compiled loops: arrays in, arrays out, and no knowledge of validation."""
