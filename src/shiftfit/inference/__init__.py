"""From a model to modes and posteriors."""
