"""The networks that are timed, each with rows to learn and the weights that every side starts from."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

Weights = list[tuple[np.ndarray, np.ndarray]]  # each layer's (inputs, neurons) and (neurons,)


@dataclass(frozen=True)
class Shape:
    widths: tuple[int, ...]
    batch: int
    rows: int  # in an epoch: few enough for the slowest peer
    target: float = 1.0  # neurond's speed over the best peer's
    peers: tuple[str, ...] = ("JAX",)
    hidden: str = "relu"
    last: str = "softmax"  # which takes cross-entropy; the others take squared error
    rate: float = 0.001
    bfloat16: bool = False  # whether the operands of products may be rounded to it
    of_blas: float | None = None  # the target for neurond's GFLOP/s over those of a large BLAS product

    @property
    def adam(self) -> bool:
        return self.batch > 1

    @property
    def flops(self) -> int:
        """For one row: three products for each layer, but the first passes no errors back."""
        sizes = [inputs * outputs for inputs, outputs in pairwise(self.widths)]
        return 2 * (3 * sum(sizes) - sizes[0])

    @property
    def layers(self) -> str:
        inputs, *hidden, outputs = self.widths
        return ",".join(
            [str(inputs), *(f"{size}:{self.hidden}" for size in hidden), f"{outputs}:{self.last}"]
        )

    @property
    def settings(self) -> dict[str, Any]:
        """For neurond. Rows are taken in order, which spares the peers a shuffle."""
        return {
            "loss": "cross_entropy" if self.last == "softmax" else "squared_error",
            "optimizer": "adamw" if self.adam else "sgd",
            "learning_rate": self.rate,
            "batch_size": self.batch,
            "order": "sequential",
            "bfloat16": self.bfloat16,
        }

    def weights(self) -> Weights:
        rng = np.random.default_rng(1)
        return [
            (rng.normal(0, (2 / inputs) ** 0.5, (inputs, size)).astype("f4"), np.zeros(size, "f4"))
            for inputs, size in pairwise(self.widths)
        ]

    def weights_by_neuron(self) -> Weights:
        return [(weights.T, biases) for weights, biases in self.weights()]

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and targets (rows, outputs): XOR for two inputs, or else a random linear teacher's."""
        rng, inputs, outputs = np.random.default_rng(0), self.widths[0], self.widths[-1]
        if inputs == 2:
            bits = rng.integers(2, size=(self.rows, 2))
            return bits.astype("f4"), (bits[:, :1] ^ bits[:, 1:]).astype("f4")
        x = rng.standard_normal((self.rows, inputs), np.float32)
        sums = x @ rng.normal(0, inputs**-0.5, (inputs, outputs))
        return x, (np.eye(outputs)[sums.argmax(axis=1)] if outputs > 1 else sums).astype("f4")


_ALL = ("JAX", "PyTorch", "scikit-learn")
SHAPES = {
    "online": Shape((16, 32, 4), 1, 2048, 3, (*_ALL, "FANN"), rate=0.01),
    "xor": Shape((2, 2, 1), 1, 2048, 1, ("JAX", "PyTorch", "FANN"), "sigmoid", "sigmoid", rate=2.0),
    "small": Shape((16, 64, 64, 4), 32, 16384, 2, _ALL),
    "table": Shape((64, 256, 256, 256, 4), 256, 16384, 1.4, _ALL, of_blas=0.8),
    "image": Shape((784, 256, 128, 10), 128, 8192, 1.4, _ALL, of_blas=0.8),
    "wide": Shape((1536, 256, 8), 128, 4096, 1.4, ("JAX", "PyTorch"), of_blas=0.8),
    "table-bf16": Shape((64, 256, 256, 256, 4), 256, 16384, 2, ("JAX", "PyTorch"), bfloat16=True),
    "image-bf16": Shape((784, 256, 128, 10), 128, 8192, 2, ("JAX", "PyTorch"), bfloat16=True),
    "odd": Shape((50, 100, 37, 3), 64, 16384),
    "tanh": Shape((32, 128, 128, 4), 128, 16384, hidden="tanh"),
    "deep": Shape((16, *[24] * 10, 4), 64, 16384),
    "one-output": Shape((20, 128, 64, 1), 256, 16384, last="linear"),
    "uneven": Shape((300, 500, 200, 20), 200, 8000),
    "large": Shape((128, 1024, 1024, 10), 128, 1024),
}
