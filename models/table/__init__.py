"""A model of a user's table: what its columns are, and the way from its rows to a fit."""
