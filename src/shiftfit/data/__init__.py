"""From a table to checked groups: the rule for ties, and values that lie apart."""
