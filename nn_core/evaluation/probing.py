"""Experiments on an automatic model: with some columns varied, with other units, or a fold at a time."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np

from nn_core.data.columns import Table
from nn_core.evaluation.scores import BLOCK_CELLS
from nn_core.features.encoder import Encoder, Scaling
from nn_core.features.terms import joined_bags
from nn_core.kernels.layout import NO_BAGS, Bags, Floats, Indices
from nn_core.model.model import Model

_VARIED_ROWS = 2000
_TYPICAL_TERMS = 50
_TYPICAL_SPREAD = 0.75  # of a number once it is scaled and clipped
_OTHER_SPREAD = 1.4  # a factor


def reliance(
    model: Model, x: Floats, columns: Collection[str], bags: Bags = NO_BAGS, typical: Collection[str] = ()
) -> float:
    """The share of the variance in a model's answers that comes from these columns.

    This is Sobol's total effect, by Jansen's estimator. Those that hold `typical` values are shuffled.
    The others are given plausible values, so it works on rows in which they are blank.
    """
    encoder, rng = model.encoder, np.random.default_rng(0)
    x = x[rng.integers(len(x), size=max(2, min(_VARIED_ROWS, BLOCK_CELLS // model.outputs)))]
    indicators = range(sum(each.numbers for each in encoder.numeric), encoder.numbers)
    shuffled = [slot for slot, owner in enumerate(encoder.owners()) if owner in columns and owner in typical]
    slots = [slot for slot, owner in enumerate(encoder.owners()) if owner in columns and owner not in typical]
    answers = []
    for _ in range(2):
        x[:, shuffled] = rng.permutation(x[:, shuffled])
        for slot in slots:
            if (place := slot - encoder.numbers - len(encoder.code_sizes)) >= 0:
                sizes = [len(each) for each in encoder.terms.values()]
                terms = sum(sizes[:place]) + _by_rank(rng, sizes[place], (len(x), _TYPICAL_TERMS))
                x[:, slot] = len(bags.starts) - 1 + np.arange(len(x))
                bags = joined_bags(
                    [
                        bags,
                        *(Bags(np.array([0, len(own)]), own, bags.weights) for own in map(np.unique, terms)),
                    ]
                )
            elif slot >= encoder.numbers:
                x[:, slot] = 1 + _by_rank(rng, encoder.code_sizes[slot - encoder.numbers] - 1, (len(x),))
            else:
                x[:, slot] = 0 if slot in indicators else rng.normal(0, _TYPICAL_SPREAD, len(x))
        answers.append(model.answer(x.copy(), bags=bags))
    variance = float(np.concatenate(answers).var(axis=0).sum())
    return float(((answers[0] - answers[1]) ** 2).mean(axis=0).sum()) / 2 / variance if variance else 0.0


def _by_rank(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> Indices:
    """Random levels or terms. They are in order of frequency, which is taken to follow Zipf's law."""
    odds = 1 / np.arange(1, count + 1)
    return np.asarray(rng.choice(count, shape, p=odds / odds.sum()))


def moved_columns(model: Model, table: Table) -> dict[str, tuple[float, float]]:
    """The quantities whose centre or spread in `table` is far from training's, the farthest first.

    Each comes with the centre and the factor that would scale it now.
    """
    features = [each for each in model.encoder.features if each.has_unit]
    if not (features and (before := model.encoder.scaling)):
        return {}
    now = Encoder.fit(features, {each.name: each.checked(table[each.name]) for each in features}).scaling
    assert now
    owners, found = model.encoder.owners(), []
    for feature, centre, factor in zip(features, now.centres, now.factors, strict=True):
        slot = owners.index(feature.name)
        if factor and (old := before.factors[slot]):
            shift, stretch = abs(centre - before.centres[slot]) * old, abs(np.log(factor) - np.log(old))
            found.append((max(shift, stretch / np.log(_OTHER_SPREAD)), feature.name, centre, factor))
    return {name: (centre, factor) for far, name, centre, factor in sorted(found, reverse=True) if far >= 1}


def with_scales(model: Model, scales: dict[str, tuple[float, float]]) -> Model:
    """The model, reading some columns with another centre and factor."""
    scaling = model.encoder.scaling
    assert scaling
    centres, factors, owners = np.array(scaling.centres), np.array(scaling.factors), model.encoder.owners()
    for name, (centre, factor) in scales.items():
        centres[owners.index(name)], factors[owners.index(name)] = centre, factor
    encoder = msgspec.structs.replace(model.encoder, scaling=Scaling(centres, factors, scaling.with_missing))
    return replace(model, encoder=encoder)


def fold_models(model: Model) -> list[Model]:
    """A model for each fold, of that fold's members alone. Held-out rows are answered by such a part."""
    if model.folds < 2:
        return [model]
    families, parts = list(_families(model)), []
    for fold in range(model.folds):
        chosen = [family[fold % len(family)] for family in families]
        parts.append(
            replace(
                model,
                members=tuple(model.members[index] for index in chosen),
                blend=tuple(model.blend[family[0]] * len(family) for family in families),
                temperatures=tuple(model.temperatures[index] for index in chosen if model.temperatures),
                folds=1,
            )
        )
    return parts


def _families(model: Model) -> Iterator[list[int]]:
    """The indices of each family's members. They are alike and adjacent, and may be fewer than the folds."""
    designs = [(member.kind, member.architecture, *rest) for member, *rest in model.weighted_members]
    for _, run in groupby(range(len(designs)), designs.__getitem__):
        alike = list(run)
        for start in range(0, len(alike), model.folds):
            yield alike[start : start + model.folds]
