"""What else a kernel density can tell: masses, quantiles, levels and draws."""
