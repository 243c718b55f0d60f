"""From a table to checked groups: one rule for ties, and one for early values."""
