"""Reading and checking what users pass: tables, weights, labels and parameters."""
