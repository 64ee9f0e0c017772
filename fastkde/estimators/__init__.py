"""The scikit-learn estimators. Import them from `fastkde` itself."""
