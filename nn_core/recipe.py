"""The automatic recipe: which networks to train on a table, and how."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn_core.architecture import Architecture, Embedding, Layer
from nn_core.dataset import Prepared
from nn_core.encoder import Encoder
from nn_core.head import Task
from nn_core.initial import Initialiser
from nn_core.kernels.layout import Floats
from nn_core.kernels.simd import QUAD
from nn_core.network import Network
from nn_core.settings import Settings, check_number
from nn_core.trainer import Subset

_CHOICES = ("members", "hidden", "embeddings")


@dataclass(frozen=True)
class Member:
    architecture: Architecture
    settings: Settings
    split: tuple[Subset, Subset]
    family: int

    def draw(self, index: int) -> Network:
        return Initialiser(seed=self.settings.seed).draw(self.architecture, index)


@dataclass(frozen=True)
class Plan:
    members: list[Member]
    choices: dict[str, Any]


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that shape an automatic network, and those that say how to train it."""
    choices = {name: value for name, value in options.items() if name in _CHOICES}
    check_number("members", choices.get("members", 1), 1, 65, whole=True)
    for size in choices.get("hidden", ()):
        check_number("hidden", size, 1, 100_000, whole=True)
    return choices, {name: value for name, value in options.items() if name not in _CHOICES}


def plan(encoder: Encoder, data: Prepared, options: Mapping[str, Any], start: Sequence[Network]) -> Plan:
    choices, options = split_options(options)
    choices = {"members": 4, "hidden": (128, 128), "embeddings": encoder.numbers <= 256} | choices
    rows = len(data.rows)
    classifies = data.head.task is Task.CLASSIFICATION
    embeddings = _category_embeddings(encoder)
    if choices["embeddings"]:
        embeddings += _number_embeddings(
            data.examples.x[data.rows[:: rows // 50_000 + 1], : encoder.numbers], 48
        )
    last = Layer(len(data.head.classes), "softmax") if classifies else Layer(len(data.head.outputs), "linear")
    layers = (*(Layer(size, "silu") for size in choices["hidden"]), last)
    batch = int(np.clip(rows // 16, 1, 256))
    settings = Settings(
        loss="cross_entropy" if classifies else "squared_error",
        learning_rate=0.01,
        beta2=0.95,
        schedule="cosine",
        warmup=0.05,
        batch_size=batch,
        weight_decay=0.05,
        dropout=0.05,
        averaging=2.0,
        epochs=max(32, math.ceil(1500 * batch / rows)),
        validation_fraction=0.1,
    ).overridden(options)
    shape = Architecture(encoder.numbers, layers, tuple(embeddings), gated=True)
    splits = data.splits(choices["members"], settings.validation_fraction, settings.seed)
    return Plan([Member(shape, settings, split, 0) for split in splits], choices)


def _category_embeddings(encoder: Encoder) -> list[Embedding]:
    return [
        Embedding(
            encoder.numbers + index, len(feature.levels) + 1, QUAD if len(feature.levels) <= 5 else 2 * QUAD
        )
        for index, feature in enumerate(encoder.categories)
    ]


def _number_embeddings(sample: Floats, bins: int) -> list[Embedding]:
    ordered = np.sort(sample.T, axis=1)
    quantiles = ordered[:, np.linspace(0, len(sample) - 1, bins + 1).round().astype(int)]
    knots = [tuple(np.unique(column).tolist()) for column in quantiles]
    return [Embedding(column, knots=each) for column, each in enumerate(knots) if len(each) > 2]
