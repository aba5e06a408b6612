"""The paper's experiments, and what it takes to write and run one of your own."""

from contnet.reproducers.cells import Context
from contnet.reproducers.config import Config
from contnet.reproducers.experiment import Experiment, TextTable
from contnet.reproducers.runner import load_results, run

__all__ = ["Config", "Context", "Experiment", "TextTable", "load_results", "run"]
