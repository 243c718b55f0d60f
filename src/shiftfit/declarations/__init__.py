"""From priors to a model."""
