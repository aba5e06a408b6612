"""Numerical checks of the paper's lemma and theorems."""
