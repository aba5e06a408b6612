"""Functions drawn from the priors of the paper's networks."""
