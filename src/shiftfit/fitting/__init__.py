"""`find_map`, `sample` and `fit`."""
