"""The recipe's part for constraints: the columns in which the answer may move only one way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from nn_core.data.columns import Kind, Table, kind_of
from nn_core.errors import InputError, listed, quoted
from nn_core.features.encoder import Encoder
from nn_core.features.kinds import Feature
from nn_core.model.outputs import OutputHead
from nn_core.model.targets import class_indices
from nn_core.training.dataset import Dataset

DIRECTIONS = {"increasing": 1, "decreasing": -1}


def asked_directions(options: Mapping[str, Any]) -> dict[str, str]:
    """Each column that the options constrain, with the name of the option."""
    asked: dict[str, str] = {}
    for option in DIRECTIONS:
        names = options.get(option, ())
        if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
            raise InputError(f"give the names of columns, not {quoted(names)}", option)
        for name in [names] if isinstance(names, str) else names:
            if asked.setdefault(name, option) != option:
                raise InputError(f"{quoted(name)} is increasing too; choose one direction", option)
    return asked


def check_constraints(asked: Mapping[str, str], inputs: Table, head: OutputHead) -> None:
    for name, option in asked.items():
        if len(head.classes) > 2:
            problem = f"needs a number or two classes to predict, not {listed(head.classes, 5)}"
            raise InputError(f"{problem}; if they are amounts or ranks, set the task to regression", option)
        if name not in inputs:
            found = f"the inputs are {listed(inputs)}" if any(inputs) else "give columns with names"
            raise InputError(f"{quoted(name)} is not an input column; {found}", option)
        if (kind := kind_of(inputs[name])) not in (Kind.NUMBER, Kind.BOOLEAN):
            read_as = "a category or text" if kind is Kind.CATEGORY else f"a {kind}"
            problem = f"{quoted(name)} is {read_as}, and only a number or a boolean can be constrained"
            raise InputError(f"{problem}; give it as numbers, or leave it unconstrained", option)


def with_directions(features: Sequence[Feature], asked: Mapping[str, str]) -> list[Feature]:
    return [
        replace(each, direction=DIRECTIONS[asked[each.name]]) if each.name in asked else each
        for each in features
    ]


def constrained_head(head: OutputHead, source: Dataset) -> OutputHead:
    """The head for an encoder with directions. Of two classes, they are for the positive one."""
    if not head.classes:
        return replace(head, monotone=True)
    side = -1 if source.positive is None else head.vocabulary.find(source.positive)
    if side < 0:
        indices = class_indices(head, source.targets)
        side = head.positive(np.bincount(indices[indices >= 0], minlength=2))
    return replace(head, monotone=True, constrained_class=side)


def kept_constraints(encoder: Encoder, options: Mapping[str, Any], inputs: Table) -> dict[str, list[str]]:
    """A warm start's constraints, which are the model's own. The options may only repeat them."""
    asked, unread = asked_directions(options), inputs.keys() - set(encoder.owners())
    kept = {}
    for option, direction in DIRECTIONS.items():
        own = _columns(encoder, direction)
        given = [name for name in asked if asked[name] == option] if option in options else own
        if set(given) - unread != set(own):
            raise InputError(
                "a warm start keeps the model's constraints; train afresh to change them", option
            )
        if given:
            kept[option] = given
    return kept


def remarks_on_constraints(encoder: Encoder, head: OutputHead) -> Iterator[str]:
    subject = "Each target's answer" if len(head.outputs) > 1 else "The answer"
    if head.classes:
        subject = f"The probability of {quoted(head.classes[head.constrained_class])}"
    for direction, wrong_way in ((1, "falls"), (-1, "rises")):
        if names := _columns(encoder, direction):
            yield f"{subject} never {wrong_way} with a rise in {listed(names)}."


def _columns(encoder: Encoder, direction: int) -> list[str]:
    return [each.name for each in encoder.features if each.direction == direction]
