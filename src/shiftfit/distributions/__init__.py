"""The PyMC classes, the bound on the shift, and how a value was observed."""
