"""Makes a trained model's profile from its encoded training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from nn_core.data.columns import Doubles
from nn_core.evaluation.distributions import Correlations
from nn_core.evaluation.grouping import MOST_COLUMNS, normal_scores, similar_rows
from nn_core.evaluation.scores import row_blocks
from nn_core.features.kinds import Feature
from nn_core.features.kinds.number import NumberFeature
from nn_core.features.probes import Probed, probed, probes_of
from nn_core.features.profile import ColumnProfile, GroupScores
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.kernels.readings import CODE, NUMBER, SIZE, read_columns
from nn_core.model.model import Model
from nn_core.model.profile import DataProfile, answer_profile, answer_readings
from nn_core.networks.network import read_only

_SAMPLED_ROWS, _SAMPLED_CELLS = (2000, 20_000), 1 << 20
_BLOCK_CELLS = 1 << 17
_SHUFFLED_ROWS, _SHUFFLING_WORK = (8, 500), 2e9  # multiplications
_TIED_ROWS = 5000
_MOST_GROUPS, _GROUPING_WORK = 100, 4e9  # multiplications
_LEAST_IN_GROUP = 30  # rows, so that a group's means tell little of any one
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
    tied = drawn[: min(_TIED_ROWS, _SAMPLED_CELLS // x.shape[1] + 2)]
    correlations, columns = Correlations(model.encoder, x[tied]), {}
    importances = dict(
        zip((each.name for each in features), _importances(model, x, bags, drawn), strict=True)
    )
    work = sum(each.architecture.work for each in model.members)
    grouped = tied[: min(int(_GROUPING_WORK / work), _SAMPLED_CELLS // model.outputs) + 1]
    groups, by_group = _groups(
        subjects,
        np.concatenate(list(readings_of(grouped))),
        importances,
        partial(model.answer, x[grouped], bags=bags),
    )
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
            by_group=by_group.get(place, ()),
        )
        if position is None:
            importance, ties = round(float(importances[feature.name]), 4), correlations.ties(feature.name)
            columns[feature.name] = msgspec.structs.replace(found, importance=importance, ties=ties)
        else:
            positions[feature.name].append(found)
    readings = [
        answer_readings(model.head, answer(part)).copy() for part in row_blocks(answered, model.outputs)
    ]
    profile = DataProfile(columns, answer_profile(model.head, np.concatenate(readings)), positions, groups)
    return replace(model, profile=profile)


def _groups(
    subjects: list[Probed], readings: Doubles, importances: dict[str, float], answers: Callable[[], Doubles]
) -> tuple[tuple[int, ...], dict[int, tuple[GroupScores, ...]]]:
    """The sizes of groups of like rows, and `by_group` for the most important subjects, by their places."""
    shares = {
        place: importances[feature.name] / feature.width
        for place, (feature, position) in enumerate(subjects)
        if position is not None or feature.reading in (NUMBER, CODE)
    }
    places = sorted(shares, key=lambda place: -shares[place])[:MOST_COLUMNS]
    if len(places) < 2 or len(readings) < _LEAST_IN_GROUP:
        return (), {}
    scores = np.column_stack([normal_scores(_sort_keys(subjects[p].feature, readings[:, p])) for p in places])
    weights = np.array([shares[place] for place in places])
    groups = similar_rows(scores, weights, answers(), _MOST_GROUPS, _LEAST_IN_GROUP)
    fitted = np.stack([_one_factor(scores[rows]) for rows in groups], axis=1).round(2).tolist()
    by_group = {place: tuple(map(tuple, own)) for place, own in zip(places, fitted, strict=True)}
    return tuple(map(len, groups)), by_group


def _one_factor(scores: Doubles) -> Doubles:
    """(columns, 3): each column's `GroupScores`, by probabilistic PCA (Tipping and Bishop, 1999)."""
    means, deviations = scores.mean(axis=0), scores.std(axis=0)
    standard = (scores - means) / (deviations + 1e-9)
    sizes, axes = np.linalg.eigh(standard.T @ standard / len(scores))
    loadings = axes[:, -1] * np.sqrt(max(sizes[-1] - sizes[:-1].mean(), 0))
    return np.column_stack([means, deviations * loadings, deviations * np.sqrt(np.abs(1 - loadings**2))])


def _sort_keys(feature: Feature, readings: Doubles) -> Doubles:
    """The order in which `made_up.py` lays a column out: codes fall, and missing numbers are midway."""
    if feature.reading_codes:
        return -np.nan_to_num(readings, nan=max(feature.missing_code, 0))
    present = readings[~np.isnan(readings)]
    return np.nan_to_num(readings, nan=np.median(present) if len(present) else 0)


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
