"""All that is known of each kernel. `catalogue` lists them, and `base` says what a record holds."""
