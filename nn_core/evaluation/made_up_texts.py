"""Texts for made-up rows, as bags of terms.

A text that had each term by chance alone would blend all the classes, and never read as a rare one does. So
each row is first given a class. By Bayes' rule, a term's share within that class is its share of all texts,
times how much likelier the term makes the class. The model's answer to the term alone tells that.
"""

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import Doubles, Kind
from nn_core.features.encoder import Encoded
from nn_core.features.profile import ColumnProfile
from nn_core.features.terms import bags_from, joined_bags
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.model.model import Model
from nn_core.model.outputs import Task

_PROBED_CELLS = 1 << 21  # of the rows that try a column's commonest terms, and their answers
_WORK_PER_CELL = 10_000  # multiplications that cost as much
_MOST_CLASSES = 16  # with more, the background is too small to hold each, and blends do better
_LEAST_PROBABILITY = 1e-9
_SOFTENING = 0.7  # of log odds. Lone terms seldom read as a rare answer, so they understate it
_ODDS_FACTORS = np.geomspace(1e-3, 1e3, 1001)


def with_texts(model: Model, x: Floats, bags: Bags, rng: np.random.Generator) -> Encoded:
    """These rows, whose texts are missing, with texts drawn for the same share as had them in training."""
    encoder, profiles = model.encoder, model.profile.columns if model.profile else {}
    found, parts, first, labels = x.copy(), [bags], 0, None
    for feature in encoder.features:
        if feature.terms and feature.kind is Kind.TEXT:
            slot, shares = encoder.first_slots()[feature.name], feature.terms.shares
            present = len(x) - (round(len(x) * profiles[feature.name].missing_share) if profiles else 0)
            probed = np.argsort(-shares, kind="stable")[: _PROBED_CELLS // cells_per_row(model) + 1]
            alone = _probabilities_for_each(model, x, bags, slot, first + probed)
            mean = np.average(alone, axis=0, weights=shares[probed])
            labels = _labels(model, mean, len(x), rng) if labels is None else labels
            log_lifts, drawn = np.log(alone / mean).T.copy(), []
            for row, own in enumerate(labels):
                odds = shares * (len(x) / present if row < present else 0)
                odds[probed] *= np.exp(log_lifts[own].sum(axis=0))
                drawn.append(first + np.flatnonzero(rng.random(len(odds)) < odds))
            found[:, slot] = sum(len(part.starts) - 1 for part in parts) + np.arange(len(x))
            parts.append(bags_from(drawn, bags.weights))
        first += len(feature.terms or ())
    return Encoded(found, {}, joined_bags(parts))


def cells_per_row(model: Model) -> int:
    """What it costs to make up a row and answer it, apart from its texts."""
    work = sum(each.architecture.work for each in model.members)
    return model.encoder.width + model.outputs + work // _WORK_PER_CELL


def _probabilities_for_each(model: Model, x: Floats, bags: Bags, slot: int, terms: Indices) -> Doubles:
    """(terms, classes): the answers to a middling row whose text is one term. Empty if texts stay blends.

    The classes of yes/no targets are each one's yes, and then each one's no.
    """
    if model.head.task is Task.REGRESSION or len(model.head.classes) > _MOST_CLASSES:
        return np.empty((len(terms), 0))
    answers = model.answer(x.copy(), bags=bags)
    probes = np.tile(x[np.abs(answers - answers.mean(axis=0)).sum(axis=1).argmin()], (len(terms), 1))
    probes[:, slot] = len(bags.starts) - 1 + np.arange(len(terms))
    singles = Bags(np.arange(len(terms) + 1), terms.astype(np.int32), bags.weights)
    answers = model.answer(probes, bags=joined_bags([bags, singles]))
    if model.head.task is Task.MULTILABEL:  # terms mark a no as they do a yes, and it may be the rarer
        answers = np.hstack([answers, 1 - answers])
    return np.maximum(answers, _LEAST_PROBABILITY)


def _labels(model: Model, guess: Doubles, count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """(count, classes): each row's classes, as often as in training. `guess` gives rough rates."""
    head, answers = model.head, model.profile.answers if model.profile else None
    even = (np.arange(count) + 0.5) / count
    if not len(guess):
        return np.empty((count, 0), bool)
    if head.task is Task.MULTILABEL:
        draws = rng.permuted(np.tile(even, (model.outputs, 1)), axis=1)
        is_yes = _yes_rates(guess[: model.outputs], guess[model.outputs :], answers) > draws.T
        return np.hstack([is_yes, ~is_yes])
    if head.curves:
        guess = head.curves[1].sums[-1, 0]  # unweighted, as the other columns' profiles are
    elif answers and answers.codes:
        guess = np.array(answers.counts)[answers.code_bins(len(guess) + 1)[1:]]
    ends = np.cumsum(guess)
    return np.asarray(ends.searchsorted(rng.permutation(even) * ends[-1])[:, None] == np.arange(len(guess)))


def _yes_rates(yes: Doubles, no: Doubles, answers: ColumnProfile | None) -> Doubles:
    """Each target's rate, from the mean answers to lone terms. The profile knows only the rates' sum."""
    odds = (yes / no) ** _SOFTENING * _ODDS_FACTORS[:, None]
    rates = odds / (1 + odds)
    total = np.mean(answers.quantiles(1000)) if answers and answers.values else yes.sum()
    return np.asarray(rates[np.abs(rates.sum(axis=1) - total).argmin()])
