"""The random variables: how a value was observed, and the bound on the shift."""
