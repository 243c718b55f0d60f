"""The stored format, with its one writer and one reader, and the tables made from it."""
