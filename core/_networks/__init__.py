"""Ordinary, continuous and affine networks (§2 of the paper)."""
