"""Makes a trained model's profile from its encoded training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.evaluation.distributions import Correlations
from nn_core.evaluation.scores import row_blocks
from nn_core.features.kinds.number import NumberFeature
from nn_core.features.probes import probed, probes_of
from nn_core.features.profile import ColumnProfile
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.kernels.readings import SIZE, read_columns
from nn_core.model.model import Model
from nn_core.model.profile import DataProfile, answer_profile, answer_readings
from nn_core.networks.network import read_only

_SAMPLED_ROWS, _SAMPLED_CELLS = (2000, 20_000), 1 << 20
_BLOCK_CELLS = 1 << 17
_SHUFFLED_ROWS, _SHUFFLING_WORK = (8, 500), 2e9  # multiplications
_TIED_ROWS = 5000
_MOST_POSITIONS = 16  # of a vector that is profiled by position. Each one adds to the cost of every answer


def with_profile(
    model: Model, x: Floats, bags: Bags, rows: Indices, answer: Callable[[slice], Doubles], answered: int
) -> Model:
    """The model with a profile of these `rows` of `x`. `answer` gives slices of `answered` answers."""
    features = model.encoder.features
    positions: dict[str, list[ColumnProfile]] = {
        each.name: [] for each in features if each.reading == SIZE and each.width <= _MOST_POSITIONS
    }
    probes = probes_of(model.encoder, subjects := probed(model.encoder, positions))

    def readings_of(chosen: Indices) -> Iterator[Doubles]:
        for block in np.array_split(chosen, min(len(chosen), len(chosen) * x.shape[1] // _BLOCK_CELLS + 1)):
            readings = np.empty((len(block), len(probes)))
            read_columns(read_only(x[block]), bags.starts, bags.terms, probes, readings)
            yield readings

    lowest, highest = np.full((2, len(probes)), np.nan)
    gappy = np.zeros(len(probes), bool)
    for block in readings_of(rows):
        lowest, highest = np.fmin(lowest, np.fmin.reduce(block)), np.fmax(highest, np.fmax.reduce(block))
        gappy |= np.isnan(block).any(axis=0)

    size = min(len(rows), int(np.clip(_SAMPLED_CELLS // len(probes), *_SAMPLED_ROWS)))
    drawn = np.random.default_rng(0).choice(rows, size, replace=False)
    sample = np.concatenate(list(readings_of(np.sort(drawn))))
    correlations = Correlations(model.encoder, x[drawn[: min(_TIED_ROWS, _SAMPLED_CELLS // x.shape[1] + 2)]])
    importances, columns = _importances(model, x, bags, drawn), {}
    for place, (feature, position) in enumerate(subjects):
        own = sample[:, place]
        if feature.reading_codes:
            codes = x[rows, probes["slot"][place]].astype(np.int64)
            totals = np.bincount(codes[codes != feature.missing_code], minlength=feature.reading_codes)
            found = ColumnProfile.of_codes(own, totals)
        else:
            found = ColumnProfile.of_quantities(own, float(lowest[place]), float(highest[place]))
        read_as = feature if position is None else NumberFeature(feature.name)
        found = msgspec.structs.replace(
            found,
            missing=max(found.missing, int(gappy[place])),
            moves_on=read_as.moves_on(own[~np.isnan(own)], len(rows)),
        )
        if position is None:
            importance, ties = round(float(importances[place]), 4), correlations.ties(feature.name)
            columns[feature.name] = msgspec.structs.replace(found, importance=importance, ties=ties)
        else:
            positions[feature.name].append(found)
    answers = [
        answer_readings(model.head, answer(part)).copy() for part in row_blocks(answered, model.outputs)
    ]
    profile = DataProfile(columns, answer_profile(model.head, np.concatenate(answers)), positions)
    return replace(model, profile=profile)


def _importances(model: Model, x: Floats, bags: Bags, drawn: Indices) -> Doubles:
    """Each column's share of how far the answers move when one column at a time is taken from another row."""
    features = model.encoder.features
    if len(features) == 1:
        return np.ones(1)
    work = len(features) * sum(each.architecture.work for each in model.members)
    x = x[drawn[: int(np.clip(_SHUFFLING_WORK / work, *_SHUFFLED_ROWS))]]
    owners, intact, moves = np.array(model.encoder.owners()), model.answer(x.copy(), bags=bags), []
    others, scales = np.roll(x, 1, axis=0), model.head.spreads or 1.0
    for feature in features:
        changed = model.answer(np.where(owners == feature.name, others, x), bags=bags)
        moves.append(np.abs((changed - intact) / scales).mean())
    return np.asarray(np.array(moves) / (sum(moves) or 1))
