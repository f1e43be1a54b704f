"""Turning settings into the records and arrays that the compiled loop works on."""

import numpy as np

from nn_core.kernels import loop
from nn_core.kernels.layout import BLOCK, Indices, Records
from nn_core.kernels.losses import LOSSES
from nn_core.kernels.optimizers import OPTIMIZERS, SCHEDULES
from nn_core.kernels.run import GROUP, PASS, RULES, STATE, Run
from nn_core.kernels.simd import HAS_BFLOAT16
from nn_core.networks.monotone import bounds_of
from nn_core.networks.network import Network, aligned_zeros
from nn_core.training.settings import Settings

UNLIMITED = 2**62

_SMALL = 8  # inputs and outputs, up to which a report shows the latest row
_CATEGORY_DROPOUT = 0.005  # the share of category cells that training treats as unknown
_USUAL_RATE = 0.01  # a learning rate below this slows sparse updates too
# The input stage's rates and decays, as multiples of the layers'.
_STAGE = {"bins": (3.0, 3.0), "levels": (1.0, 1.0), "gates": (6.0, 0.0)}


def new_run(network: Network, settings: Settings, rows: Indices, attempt: int, *, validates: bool) -> Run:
    architecture, size = network.architecture, len(network.parameters)
    batch = settings.batch_size or UNLIMITED
    limits = (settings.epochs * len(rows), settings.max_rows, UNLIMITED)
    extras = ("momentum", "weight_decay", "l1", "l2", "clip_norm", "averaging")
    bare = settings.optimizer == "sgd" and not any(getattr(settings, name) for name in extras)
    rules = np.zeros(1, RULES)
    for name, value in {
        "loss": LOSSES.index(settings.loss),
        "optimizer": OPTIMIZERS.index(settings.optimizer),
        "schedule": SCHEDULES.index(settings.schedule),
        "order": loop.ORDERS.index(settings.order),
        "batch_size": batch,
        "row_limit": min(filter(None, limits)),
        "learns": True,
        "by_row": bare and batch == 1 and not (architecture.gated or architecture.directions),
        "bfloat16": settings.bfloat16 and HAS_BFLOAT16,
        "pauses_at_epochs": validates,
        "sparse_rate": min(settings.learning_rate / _USUAL_RATE, 1),
        "category_dropout": _CATEGORY_DROPOUT,
        "averaging": min(1, batch / len(rows)) / settings.averaging if settings.averaging else 0,
        "target_error": -1 if settings.target_error is None else settings.target_error,
    }.items():
        rules[name] = value
    for name in ("streak", "huber_delta", "momentum", "beta2", "clip_norm", "dropout", "warmup"):
        rules[name] = getattr(settings, name)
    state = np.zeros(1, STATE)
    state["random"] = np.random.SeedSequence([settings.seed, attempt, 1]).generate_state(1, np.uint64)
    small = not architecture.gated and max(architecture.inputs, architecture.outputs) <= _SMALL
    dense = network.offsets.get("terms", size)  # the optimiser keeps nothing for terms, which come last
    average = aligned_zeros(size if settings.averaging else 0)
    average[:] = network.parameters[: len(average)]
    return Run(
        rules=rules,
        state=state,
        current=np.zeros(1, PASS),
        groups=_groups(network, settings),
        order=rows.copy(),
        block=np.zeros(min(batch, BLOCK), np.int64),
        parameters=network.parameters,
        bounds=bounds_of(network).ravel(),
        gradient=aligned_zeros(dense),
        first_moments=aligned_zeros(dense),
        second_moments=aligned_zeros(dense),
        usage=aligned_zeros(sum(2 + each.rows for each in architecture.embeddings if each.rate)),
        average=average,
        correct=np.zeros(settings.window, bool),
        answers=np.zeros((int(small), architecture.outputs), np.float32),
    )


def _groups(network: Network, settings: Settings) -> Records:
    """The rate, decay and penalties of each array of parameters. Biases get no decay or penalty."""
    rate, decay = settings.learning_rate, settings.weight_decay
    treatment = {name: (rate * faster, decay * harder, 0.0, 0.0) for name, (faster, harder) in _STAGE.items()}
    treatment["gates"] = *treatment["gates"][:2], settings.sparsity, 0.0
    for number, layer in enumerate(network.architecture.layers, 1):
        own_rate = rate if layer.learning_rate is None else layer.learning_rate
        treatment[f"weights{number}"] = own_rate, decay, settings.l1, settings.l2
        treatment[f"biases{number}"] = own_rate, 0.0, 0.0, 0.0
    groups = [
        (start, size, *treatment[name])
        for name in network.arrays
        for start, size in _dense_stretches(network, name)
    ]
    return np.array(groups, GROUP)


def _dense_stretches(network: Network, name: str) -> list[tuple[int, int]]:
    """The start and size of each part of an array that lies between tables with sparse updates."""
    start, stretches = network.offsets[name], []
    end = start + network.arrays[name].size
    for each in network.layout.embeddings[network.layout.embeddings["usage"] >= 0]:
        if start <= each["table"] < end:
            stretches.append((start, each["table"] - start))
            start = each["table"] + each["rows"] * each["width"]
    return [] if name == "terms" else [*stretches, (start, end - start)]
