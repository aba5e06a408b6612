"""Functions drawn from the priors: Figures 1 and 3, and Neal's limit."""

from contnet.reproducers._prior_samples._experiment import PriorSamples

EXPERIMENT = PriorSamples()
