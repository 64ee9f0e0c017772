"""How good the estimates are, beside other libraries'."""
