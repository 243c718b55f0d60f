"""Arrays in, arrays out. docs/solvers.md explains the methods."""
