"""Initial weights."""

import math

import msgspec
import numpy as np

from nn_core.errors import InputError, listed, quoted
from nn_core.kernels.activations import ACTIVATIONS
from nn_core.networks.architecture import Architecture
from nn_core.networks.monotone import inplace_fit_signs
from nn_core.networks.network import Network

SCHEMES = ("auto", "he", "glorot", "uniform", "fan_in", "zeros")
_BIN_SCALE, _LEVEL_SCALE = 0.02, 0.3


class Initialiser(msgspec.Struct, frozen=True):
    """How a network's weights are drawn. `auto` is He's for rectifiers and Glorot's for the rest."""

    scheme: str = "auto"
    radius: float = 0.5  # of `uniform`
    seed: int = 0

    def __post_init__(self) -> None:
        if self.scheme not in SCHEMES:
            raise InputError(f"{quoted(self.scheme)} is unknown; choose from {listed(SCHEMES)}", "init")
        if not 0 < self.radius < 1e30:
            raise InputError(f"must be a finite number above 0, not {self.radius}", "radius")
        if self.seed < 0:
            raise InputError(f"must be 0 or more, not {self.seed}", "seed")

    def draw(self, architecture: Architecture, attempt: int = 0) -> Network:
        """A new network. Each attempt gets weights of its own from the one seed."""
        network, rng = Network(architecture), np.random.default_rng([self.seed, attempt])
        for number, layer in enumerate(architecture.layers, 1):
            weights, biases = network.arrays[f"weights{number}"], network.arrays[f"biases{number}"]
            radius = self._radius(layer.activation, *weights.shape)
            weights[...] = (2 * rng.random(weights.shape, np.float32) - 1) * radius
            if self.scheme in ("uniform", "fan_in"):
                biases[:] = rng.uniform(-radius, radius, layer.size)
        if architecture.gated:
            network.arrays["gates"][:] = 1
            for name, scale in (("bins", _BIN_SCALE), ("levels", _LEVEL_SCALE)):
                network.arrays[name][:] = rng.normal(0, scale, network.arrays[name].size)
            for each in network.layout.embeddings[network.layout.embeddings["usage"] >= 0]:
                # A row that is seldom used would keep its random start as noise.
                network.parameters[each["table"] :][: each["rows"] * each["width"]] = 0
        inplace_fit_signs(network)
        return network

    def _radius(self, activation: str, inputs: int, outputs: int) -> float:
        he = math.sqrt(6 / inputs)  # He, Zhang, Ren and Sun, 2015
        glorot = math.sqrt(6 / (inputs + outputs))  # Glorot and Bengio, 2010
        return {
            "auto": he if ACTIVATIONS[activation].rectifier else glorot,
            "he": he,
            "glorot": glorot,
            "uniform": self.radius,
            "fan_in": 2 / inputs,
            "zeros": 0.0,
        }[self.scheme]
