"""Whether a model describes its data. docs/checks.md explains the methods."""
