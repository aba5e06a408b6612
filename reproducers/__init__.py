"""The experiments: one module and one file in `configs/` each. Nothing here is public."""
