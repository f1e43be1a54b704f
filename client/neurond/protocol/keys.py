"""Matches column names that differ only in case, spacing or accents' encoding."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

Rows: TypeAlias = Sequence[Mapping[Any, Any]]


def fold(name: str) -> str:
    """The form in which names are compared: lower case, single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Keys:
    """Gives every row's keys the spelling that was seen first, so that "Age" and "age" are one column.

    Two spellings that occur in the same row stay two columns.
    """

    def __init__(self) -> None:
        self._firsts: dict[str, Any] = {}
        self._twins: set[str] = set()

    def respell(self, rows: Rows) -> Rows:
        folds = {key: fold(str(key)) for key in dict.fromkeys(chain.from_iterable(rows))}
        names = {key: self._firsts.setdefault(folded, key) for key, folded in folds.items()}
        if all(key == name for key, name in names.items()):
            return rows
        for row in rows:
            self._twins.update(
                each for each, count in Counter(folds[key] for key in row).items() if count > 1
            )
        names |= {key: key for key, folded in folds.items() if folded in self._twins}
        return [{names[key]: cell for key, cell in row.items()} for row in rows]
