"""The experiments that the paper argues for and does not run."""

from contnet.reproducers._claims._experiment import Claims

EXPERIMENT = Claims()
