"""The model file: what it holds, how it is written, and how older versions are read."""
