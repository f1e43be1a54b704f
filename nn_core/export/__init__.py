"""A whole model as one ONNX file, from raw columns to answers. Only this package imports `onnx`."""

import json
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from onnx import helper

from nn_core.errors import InputError, listed
from nn_core.export.answers import OUTPUTS, class_names, give_answers, held_back
from nn_core.export.categories import Tidy
from nn_core.export.codes import statistics_of
from nn_core.export.encoding import encoded
from nn_core.export.graph import Graph
from nn_core.export.kinds import ONNX_KINDS, code_slots, number_slots
from nn_core.export.members import Members
from nn_core.export.quantiles import Slots
from nn_core.export.text import bag_of
from nn_core.features.kinds import Feature
from nn_core.features.kinds.number import BooleanFeature
from nn_core.model.model import Model

__all__ = ["to_onnx"]

_MATRIX = "inputs"
_COVERAGE = 0.9
_MOST_BYTES = 1900 << 20  # of constants, since protobuf holds under 2 GiB in all


def to_onnx(
    model: Model,
    *,
    interval: float | None = None,
    quantiles: Sequence[float] = (),
    matrix: bool = False,
    metadata: Mapping[str, str] | None = None,
    booleans: Collection[str] = (),
    tidy: Tidy = lambda column, cell: cell,
) -> bytes:
    """The file's bytes.

    `interval` is the share of true values that a regressor's bounds hold; by default 0.9, if it has any.
    `quantiles` are levels to give its quantiles at. `matrix` makes one input of all the columns.
    The last two are for a caller that reads cells for the model:
    the columns that it turns into 1 and 0, and what it does to a category's text.
    """
    features = [BooleanFeature(f.name) if f.name in booleans else f for f in model.encoder.features]
    encoder = model.encoder
    _check(model, interval, quantiles, matrix)
    coverage = interval or (_COVERAGE if model.head.has_quantiles else None)
    names = {each.name: _MATRIX for each in features} if matrix else _input_names(features)
    graph = Graph([*names.values(), *OUTPUTS])

    if matrix:
        about = "The columns side by side, in the order of the metadata's `columns`."
        raw = graph.take(_MATRIX, np.float64, sum(each.width for each in features), about)
        inputs = _parts(graph, raw, features) if encoder.coded else {}
    else:
        for each in features:
            graph.take(names[each.name], ONNX_KINDS[each.kind].dtype, each.width, _feeding(model, each))
        inputs = names
    if inputs:
        raw = number_slots(graph, encoder.numeric, inputs) if encoder.numeric else ""
    codes, unknown = code_slots(graph, encoder.coded, inputs, tidy) if encoder.coded else (None, None)
    numbers = encoded(graph, encoder, raw) if raw else None
    bags = [
        bag_of(graph, each.terms, names[each.name], each.gap_words) for each in encoder.features if each.terms
    ]
    members = Members(
        graph, numbers and held_back(graph, model.head.trend, numbers, encoder.numbers), codes, bags
    )
    if model.statistics and codes:
        members.statistics[model.statistics.inputs] = statistics_of(graph, model.statistics, codes)
    outputs = [members.outputs(member, temperature) for member, _, temperature in model.weighted_members]
    give_answers(graph, model, outputs, Slots(numbers, codes), coverage, quantiles)
    if unknown:
        about = "For each category column in turn, whether the model has no level for the cell."
        graph.give("unknown", unknown, bool, [sum(not each.kind.is_numeric for each in encoder.coded)], about)

    if graph.weight_bytes > _MOST_BYTES:
        raise InputError("its weights do not fit the 2 GiB that an ONNX file holds", "network")
    file = graph.finish(producer_name="neurond", doc_string="The metadata's `columns` say what to feed this.")
    helper.set_model_props(
        file, {**(metadata or {}), **_metadata(model, features, names, coverage, quantiles)}
    )
    data: bytes = file.SerializeToString()
    return data


def _check(model: Model, interval: float | None, quantiles: Sequence[float], matrix: bool) -> None:
    features = model.encoder.features
    if interval is not None:
        model.check_coverage(interval)
    if quantiles:
        model.check_levels(quantiles)
    if strange := [each.name for each in features if each.kind not in ONNX_KINDS]:
        raise InputError(f"ONNX export cannot read the kind of the column {listed(strange)}", "network")
    if matrix and (unfit := [each.name for each in features if not each.kind.is_numeric]):
        problem = (
            f"a matrix cannot hold text, categories, dates or times, and this model reads {listed(unfit)}"
        )
        raise InputError(f"{problem}; export it with an input to each column", "matrix")


def _parts(graph: Graph, matrix: str, features: Sequence[Feature]) -> dict[str, str]:
    """Each column's part of a matrix."""
    parts = graph.ops(len(features), "Split", matrix, [each.width for each in features], axis=1)
    return {each.name: part for each, part in zip(features, parts, strict=True)}


def _input_names(features: Sequence[Feature]) -> dict[str, str]:
    """Each column's input name: its own, with `_` added if an output has that name."""
    names, taken = {}, {*OUTPUTS, *(each.name for each in features)}
    for feature in features:
        name = feature.name or _MATRIX
        while name in OUTPUTS or (name != feature.name and name in taken):
            name += "_"
        names[feature.name] = name
        taken.add(name)
    return names


def _feeding(model: Model, feature: Feature) -> str:
    """What to feed a column's input, in words."""
    entry = ONNX_KINDS[feature.kind]
    missing = f"{entry.missing} if" if model.encoder.scaling else "never"
    return f"{entry.description}; {missing} missing."


def _metadata(
    model: Model,
    features: Sequence[Feature],
    names: Mapping[str, str],
    coverage: float | None,
    quantiles: Sequence[float],
) -> dict[str, str]:
    columns = [
        {"name": each.name, "input": names[each.name], "kind": each.kind, "width": each.width}
        | {"feed": _feeding(model, each)}
        | ({"levels": list(filter(None, each.known_values))} if each.known_values else {})
        for each in features
    ]
    classes, decision = class_names(model), model.head.decision
    entries = {
        "columns": columns,
        "classes": classes,
        "decision": decision and {"positive": classes[decision.positive], "threshold": decision.threshold},
        "targets": model.head.outputs,
        "interval": coverage,
        "quantiles": list(quantiles),
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in entries.items() if value}
