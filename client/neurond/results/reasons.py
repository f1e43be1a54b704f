"""Why a row got its answer, and how that is written as JSON and as a table's columns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from neurond.protocol.labels import label_text
from neurond.results.tabular import Result


@dataclass(frozen=True, repr=False)
class Reason(Result):
    """How far one column moved an answer."""

    column: str
    value: Any  # as JSON would hold it; None if it is missing
    effect: float
    words: dict[str, float] = field(default_factory=dict)  # of a text, the largest effect first


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """One output of one row. `answer` is `typical`, plus the reasons' effects, plus `rest`."""

    output: str  # a target's name, or the class whose probability this is
    answer: float
    typical: float
    reasons: list[Reason]  # the largest effect first
    rest: float  # the effects of all the other columns


def reasons_object(row: Sequence[Explanation]) -> dict[str, Any]:
    """A row's explanations as JSON. With several, each reason names its output and the others are lists."""
    several = len(row) > 1
    parts = {"explained": "output", "typical": "typical", "rest": "rest"}
    totals = {key: [getattr(each, name) for each in row] for key, name in parts.items()}
    reasons = [
        {"column": reason.column, "value": reason.value, "effect": reason.effect}
        | ({"output": each.output} if several else {})
        | ({"words": [{"word": k, "effect": v} for k, v in reason.words.items()]} if reason.words else {})
        for each in row
        for reason in each.reasons
    ]
    return {key: values if several else values[0] for key, values in totals.items()} | {"reasons": reasons}


def reason_columns(rows: Sequence[Sequence[Explanation]]) -> list[tuple[str, list[Any]]]:
    """Named columns for these rows' explanations. With several, each name starts with its output's."""
    columns: list[tuple[str, list[Any]]] = []
    for found in zip(*rows, strict=True):
        several = len(rows[0]) > 1
        own: dict[str, list[Any]] = {} if several else {"explained": [each.output for each in found]}
        own["typical"] = [each.typical for each in found]
        for rank, reasons in enumerate(zip(*(each.reasons for each in found), strict=True), 1):
            own[f"reason_{rank}"] = [each.column for each in reasons]
            own[f"reason_{rank}_value"] = list(map(_cell, reasons))
            own[f"reason_{rank}_effect"] = [each.effect for each in reasons]
        own["rest"] = [each.rest for each in found]
        columns += [(f"{found[0].output}_" * several + name, cells) for name, cells in own.items()]
    return columns


def with_integers(value: Any) -> Any:
    """The value, with 3 for 3.0. A message holds every number as a float."""
    if isinstance(value, list):
        return list(map(with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def value_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else label_text(value)


def _cell(reason: Reason) -> str | None:
    """A reason's value, and after a text, the words that moved the answer."""
    words = ", ".join(f"{word} {effect:+.3g}" for word, effect in reason.words.items())
    return None if reason.value is None else value_text(reason.value) + (words and f" [{words}]")
