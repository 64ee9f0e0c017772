"""Plain Python between the public classes and the compiled loops."""
