"""Exact rewritings of one kind of network as another."""

import numpy as np

from contnet._errors import InputError
from contnet._networks._continuous import ContinuousNetwork
from contnet._networks._finite import AffineNetwork, FiniteNetwork, OrdinaryNetwork
from contnet._types import Floats


def ordinary_as_continuous(network: OrdinaryNetwork) -> ContinuousNetwork:
    """Lemma 1: V is constant at V_i on a piece of length |a_i|/α, with α = Σ|a_i|.

    The lemma needs a_i ≥ 0. As tanh is odd, a negative a_i gives its sign to V_i.
    """
    return _from_pieces(network, network.input_weights, network.input_weights)


def affine_as_continuous(network: AffineNetwork) -> ContinuousNetwork:
    """The piecewise affine V of §2.3, whose integral is eq. 7.

    A negative a_i gives its sign to its piece, so V is continuous only if the signs all agree.
    """
    path = network.along_path(network.input_weights)
    return _from_pieces(network, path[:-1], path[1:])


def ordinary_as_affine(network: OrdinaryNetwork) -> AffineNetwork:
    """§2.5: h constant pieces as a loop of 2h affine ones, every second one of length 0."""
    output_weights = np.repeat(network.output_weights, 2, axis=0)
    output_weights[1::2] = 0.0
    return AffineNetwork(np.repeat(network.input_weights, 2, axis=0), output_weights, network.bias)


def _from_pieces(network: FiniteNetwork, starts: Floats, ends: Floats) -> ContinuousNetwork:
    if network.output_weights.size != network.units:
        raise InputError(
            f"Eq. 4 has one output, but this network has {network.output_weights.shape[1]}. "
            "Convert one column of its output weights at a time."
        )
    weights = network.output_weights.ravel()
    alpha = float(np.abs(weights).sum())
    lengths = np.abs(weights) if alpha else np.ones_like(weights)
    edges = np.concatenate([[0.0], np.cumsum(lengths)])
    edges /= edges[-1]
    kept = np.diff(edges) > 0
    signs = np.sign(weights)[:, None]
    origins, steps = (signs * starts)[kept], (signs * (ends - starts))[kept]
    lefts, widths = edges[:-1][kept], np.diff(edges)[kept]

    def weight_function(z: Floats) -> Floats:
        piece = np.searchsorted(lefts, z, side="right") - 1
        share = (z - lefts[piece]) / widths[piece]
        vectors: Floats = origins[piece] + share[:, None] * steps[piece]
        return vectors

    return ContinuousNetwork(weight_function, alpha, float(np.ravel(network.bias)[0]), edges)
