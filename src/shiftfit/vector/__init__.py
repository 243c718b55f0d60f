"""From a PyTensor graph to machine code that works on several values at once. docs/kernels.md explains it."""
