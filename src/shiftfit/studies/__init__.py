"""Simulations and surfaces: what a prior and a sample size do to the estimates."""
