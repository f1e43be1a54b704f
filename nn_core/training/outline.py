"""Describes a training before it starts, with an estimate of the memory that it will take.

The factors come from measured peaks, and tests/server/jobs/test_memory.py holds them to those.
"""

import sys
from collections.abc import Mapping

from nn_core.evaluation.auc import exact_rows
from nn_core.evaluation.scores import BLOCK_CELLS
from nn_core.features.encoder import Encoder
from nn_core.kernels.layout import BLOCK
from nn_core.networks.architecture import Architecture
from nn_core.resources import available_cores
from nn_core.training.dataset import Prepared
from nn_core.training.progress import Outline
from nn_core.training.settings import Settings

_PARAMETER_COPIES = 7  # themselves, the gradient, two moments, their average, the best, the result
_OPTIMIZER_COPIES = 3  # of those, which the tables of terms do without
_COPIES_WHILE_SAVING = 8  # more, while a member's checkpoint or the model's file is written
_ROW_BYTES = 56  # the target as it was read, its first copy, and the temporaries of scoring
_MEMBER_ROW_BYTES = 14  # its order of rows, and its share of a fold's
_LEVEL_BYTES = 200  # in the encoder's look-up tables and the model's file, beside the text
_TERM_BYTES = 100  # its key and weight, in the hash table and in the model's file
_CLASS_BYTES = 2000  # its label, and its scores in the model's file
_SCORING_COPIES = 5  # of a block of answers
_UNRETURNED_CELLS = 1 << 22  # an earlier sample's: glibc may keep a freed array of up to 32 MiB


def outline_of(
    encoder: Encoder,
    data: Prepared,
    members: list[Architecture],
    settings: Settings,
    ignored: Mapping[str, str],
) -> Outline:
    tables = [data, data.validation] if data.validation else [data]
    rows, classes = sum(len(each.truth) for each in tables), len(data.head.classes)
    encoded = sum(array.nbytes for each in tables for array in (*each.examples, each.truth, each.rows))
    levels = sum(
        _LEVEL_BYTES + 3 * sys.getsizeof(level) for each in encoder.features for level in each.known_values
    )
    memory = (
        encoded
        + rows * (_ROW_BYTES + _MEMBER_ROW_BYTES * len(members))
        + levels
        + _TERM_BYTES * sum(map(len, encoder.terms.values()))
        + classes * _CLASS_BYTES
        + _network_bytes(members, settings)
        + _scoring_bytes(data, members, settings)
    )
    return Outline(data.head.task, classes, encoder.features, ignored, members, rows, memory)


def _network_bytes(members: list[Architecture], settings: Settings) -> int:
    sizes = sorted((each.parameter_count for each in members), reverse=True)
    pass_rows = max(min(settings.batch_size or BLOCK, BLOCK), BLOCK // 4)
    activations = 3 * pass_rows * sum(sum(each.widths) for each in members)
    terms = sum(each.shapes.get("terms", (0,))[0] for each in members)
    training = _PARAMETER_COPIES * sum(sizes) - _OPTIMIZER_COPIES * terms
    training += 2 * sum(each.parameter_count for each in members if each.directions)  # their bounds
    return 4 * (training + _COPIES_WHILE_SAVING * sum(sizes[: available_cores()]) + activations)


def _scoring_bytes(data: Prepared, members: list[Architecture], settings: Settings) -> int:
    share = min(1, settings.validation_fraction * max(1, len(members) // 2)) or 1  # a fold has two members
    rows = len(data.validation.rows) if data.validation else int(share * len(data.rows))
    outputs, classes = members[0].outputs, len(data.head.classes)
    held = min(rows, exact_rows(classes)) * (classes + 1) if classes else 5 * rows * outputs
    if classes and rows > exact_rows(classes):  # thinning the sample copies it
        held += held // 2 + _UNRETURNED_CELLS
    return 8 * (held + _SCORING_COPIES * min(rows * outputs, BLOCK_CELLS))
