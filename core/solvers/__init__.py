"""Solvers for kernel machines. A kernel only evaluates; a solver owns the factorisation."""
