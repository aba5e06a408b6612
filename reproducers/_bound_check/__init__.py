"""The paper's lemma, corollary and theorems, checked numerically."""

from contnet.reproducers._bound_check._experiment import BoundCheck

EXPERIMENT = BoundCheck()
