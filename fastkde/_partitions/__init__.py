"""Samples in partitions that are never in one place: what each gives, and how those merge."""
