"""Fitted densities behind one interface, `model.Model`, and the questions that users ask of them."""
