"""From data and priors to a model."""
