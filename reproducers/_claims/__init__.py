"""The experiments that the paper argues for and never ran."""
