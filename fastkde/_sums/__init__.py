"""Kernel sums at arbitrary queries. `kernel_sum.KernelSum` is the way in."""
