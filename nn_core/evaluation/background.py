"""The few weighted rows with which a row is compared to explain it: a stratified sample of made-up ones."""

from typing import NamedTuple

import numpy as np

from nn_core.data.columns import Doubles, Kind
from nn_core.evaluation.grouping import MOST_COLUMNS, normal_scores, similar_rows
from nn_core.evaluation.made_up import made_up_rows
from nn_core.evaluation.made_up_texts import cells_per_row
from nn_core.features.terms import bags_from, terms_in
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.model.model import Model

_CANDIDATES = 24  # for each row of the background
_MOST_CELLS = 1 << 19  # of all the candidates and their answers
_TERMS_PER_CELL = 16  # drawn, that cost as much


class Background(NamedTuple):
    x: Floats
    bags: Bags
    weights: Doubles  # they add up to 1


def background_of(model: Model, count: int, rng: np.random.Generator) -> Background:
    """One candidate from each of `count` groups of like ones, weighted by its group's size."""
    encoder = model.encoder
    cells = cells_per_row(model) + sum(map(len, encoder.terms.values())) // _TERMS_PER_CELL
    candidates = min(max(_MOST_CELLS // cells, count), _CANDIDATES * count)
    x, _, bags = made_up_rows(model, candidates, rng)
    features, firsts = {each.name: each for each in encoder.features}, encoder.first_slots()
    owners = [features[name] for name in encoder.owners()]
    # The slot whose order each one follows: its column's first, but a vector's numbers each have their own.
    leaders = np.array([slot if each.width > 1 else firsts[each.name] for slot, each in enumerate(owners)])
    is_ordered = np.array([each.kind is not Kind.TEXT for each in owners])
    profiles = model.profile.columns if model.profile else {}
    importances = np.array([(profiles[f.name].importance if profiles else 1) / f.width for f in owners])
    slots = np.unique(leaders[is_ordered])
    slots = slots[np.argsort(-importances[slots], kind="stable")[:MOST_COLUMNS]]
    scores = np.array([normal_scores(x[:, slot]) for slot in slots]).reshape(-1, len(x)).T
    groups = similar_rows(scores, importances[slots], model.answer(x.copy(), bags=bags), count)
    picked = np.array([rng.choice(rows) for rows in groups])
    weights = np.array([len(rows) for rows in groups]) / len(x)
    donors = np.where(is_ordered, _evened(x[:, leaders], picked, weights), picked[:, None])
    x = np.take_along_axis(x, donors, axis=0)
    if texts := len(encoder.terms):
        used, indices = np.unique(x[:, -texts:], return_inverse=True)
        bags = bags_from([terms_in(bags, bag) for bag in used], bags.weights)
        x[:, -texts:] = indices.reshape(count, texts)
    return Background(x, bags, weights)


def _evened(values: Floats, picked: Indices, weights: Doubles) -> Indices:
    """(picked, columns): rows whose values are in the same order as the picked rows', at even quantiles.

    So each column's weighted distribution is as near as can be to that of all the rows.
    """
    rising = values.argsort(axis=0, kind="stable")
    order = rising.argsort(axis=0)[picked].argsort(axis=0)
    shares = weights[order].cumsum(axis=0) - weights[order] / 2
    found = np.take_along_axis(rising, (shares * len(values)).astype(int), axis=0)
    return np.take_along_axis(found, order.argsort(axis=0), axis=0)
