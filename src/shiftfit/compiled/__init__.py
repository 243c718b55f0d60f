"""From a model to a kernel."""
