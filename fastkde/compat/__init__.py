"""Drop-in replacements for the density estimators of SciPy and scikit-learn."""
