"""Fits with the fixed and the learned prior, and the one interface that they share."""
