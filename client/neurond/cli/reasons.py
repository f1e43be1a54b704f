"""The options that ask for reasons, and how they are printed."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Option

from neurond.results import Explanation
from neurond.results.reasons import value_text
from neurond.results.text import cell

Reasons = Annotated[
    int | None, Option(min=1, metavar="N", help="Add the N columns that moved each answer most.")
]
Explain = Annotated[
    str | None, Option(metavar="NAME", help="The class or the target that --reasons should explain.")
]

_INDENT = "    "


def with_reasons(lines: Sequence[str], rows: Sequence[Sequence[Explanation]]) -> Iterator[str]:
    """A table's lines, with each row's explanations below it."""
    yield lines[0]
    for index, (line, row) in enumerate(zip(lines[1:], rows, strict=False)):
        yield from ["", line] if index else [line]
        for each in row:
            yield f"{_INDENT}{cell(each.output)}: {cell(each.answer)}, where {cell(each.typical)} is typical"
            yield from (2 * _INDENT + text for text in _lines(each))


def _lines(explanation: Explanation) -> list[str]:
    largest = cell(max(abs(explanation.rest), abs(explanation.reasons[0].effect)))
    form = "+.2e" if "e" in largest else f"+,.{len(largest.partition('.')[2])}f"  # one for all, to line up
    parts = []
    for each in explanation.reasons:
        value = "is missing" if each.value is None else f"= {cell(value_text(each.value))}"
        parts.append((format(each.effect, form), f"{cell(each.column)} {value}"))
        if each.words:
            parts.append(("", ", ".join(f"{word!r} {effect:{form}}" for word, effect in each.words.items())))
    if explanation.rest:
        parts.append((format(explanation.rest, form), "the other columns"))
    width = max(len(effect) for effect, _ in parts)
    return [f"{effect:>{width}}  {text}" for effect, text in parts]
