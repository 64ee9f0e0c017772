"""Kernel sums with bounds and periods. `domain_sum.DomainSum` is the way in."""
