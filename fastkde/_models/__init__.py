"""Fitted densities behind one interface, `model.Model`, and the questions asked of them."""
