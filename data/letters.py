"""The UCI Letter Recognition data set, which ships with the package (see LETTERS.md)."""

import gzip
import hashlib
from importlib import resources

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.errors import InputError

LETTERS_ROWS = 20_000
_CHECKSUM = "82e6dacffae9580814e6f0255f4635b932f03be4ab66a26685dd34ee6de57799"


def load_letters() -> tuple[Floats, Indices]:
    """The features (20000, 16) and the labels, A = 0 to Z = 25."""
    packed = resources.files("contnet.data").joinpath("letters.csv.gz").read_bytes()
    table = np.loadtxt(
        gzip.decompress(packed).decode().splitlines(),
        np.uint8,
        delimiter=",",
        converters={0: lambda letter: ord(letter) - ord("A")},
    )
    if hashlib.sha256(table.tobytes()).hexdigest() != _CHECKSUM:
        raise InputError("The packaged letters.csv.gz has been altered. Install contnet again.")
    return table[:, 1:].astype(np.float64), table[:, 0].astype(np.intp)
