"""What every result can do: become a data frame, print compactly, and show as a table in a notebook."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from html import escape
from itertools import islice
from typing import Any, Literal, TypeAlias, TypeVar

from neurond.errors import PreconditionError
from neurond.results.text import cell, counted

Columns: TypeAlias = dict[str, Any]  # each a list or an array

_PRINTED_ITEMS = 6
_SHOWN_ROWS = 20
_SHOWN_COLUMNS = 20


class Tabular:
    def to_pandas(self) -> Any:
        return self._frame("pandas")

    def to_polars(self) -> Any:
        return self._frame("polars")

    def to_arrow(self) -> Any:
        return self._frame("pyarrow")

    def to_dict(self) -> dict[str, list[Any]]:
        """The same table as a dict of lists, one for each column. It needs no data frame library."""
        columns = self._columns(slice(None))
        return {name: cells if isinstance(cells, list) else cells.tolist() for name, cells in columns.items()}

    def _columns(self, rows: slice) -> Columns:
        raise NotImplementedError

    def _height(self) -> int:
        raise NotImplementedError

    def _frame(self, library: Literal["pandas", "polars", "pyarrow"]) -> Any:
        import narwhals as nw

        if not importlib.util.find_spec(library):
            raise PreconditionError(f"{library} is not installed: pip install {library}", "NO_LIBRARY")
        columns = self._columns(slice(None))
        if library == "pandas":
            columns = {name: _keep_integers(column) for name, column in columns.items()}
        return nw.from_dict(columns, backend=library).to_native()

    def _repr_html_(self) -> str:
        columns = self._columns(slice(_SHOWN_ROWS))
        shown = dict(islice(columns.items(), _SHOWN_COLUMNS))
        body = "".join(_html_row("td", row) for row in zip(*shown.values(), strict=True))
        table = f"<table><thead>{_html_row('th', shown)}</thead><tbody>{body}</tbody></table>"
        if self._height() <= _SHOWN_ROWS and len(columns) <= _SHOWN_COLUMNS:
            return table
        return f"{table}<p>{counted(self._height(), 'row')} and {counted(len(columns), 'column')} in all</p>"


@dataclass(frozen=True, repr=False)
class Result(Tabular):
    """The base of all results. As a table it is one row of its scalar fields, unless a subclass differs."""

    def __repr__(self) -> str:
        values = ((each.name, getattr(self, each.name)) for each in fields(self) if each.repr)
        parts = (f"{name}={_brief(value)}" for name, value in values if not _is_empty(name, value))
        return f"{type(self).__name__}({', '.join(parts)})"

    def _row(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if isinstance(v, str | int | float | datetime | None)}

    def _columns(self, rows: slice) -> Columns:
        return Listing([self])._columns(rows)

    def _height(self) -> int:
        return 1


Item = TypeVar("Item", bound=Result)


class Listing(Tabular, list[Item]):
    """A list of results. As a table it has a row for each, and the columns that any of them fills."""

    def _columns(self, rows: slice) -> Columns:
        found = [item._row() for item in self[rows]]
        names = dict.fromkeys(name for row in found for name in row)
        columns = {name: [row.get(name) for row in found] for name in names}
        return {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}

    def _height(self) -> int:
        return len(self)


def with_kept_columns(
    kept: Mapping[str, Sequence[str]], rows: slice, answers: Sequence[tuple[str, Any]]
) -> Columns:
    """The kept input columns, then the answers. A kept column named like an answer gets `input_` first."""
    taken, columns = {name for name, _ in answers}, Columns()
    copied = [(f"input_{name}" if name in taken else name, texts[rows]) for name, texts in kept.items()]
    for name, column in (*copied, *answers):
        while name in columns:
            name += "_"
        columns[name] = column
    return columns


def _keep_integers(column: Any) -> Any:
    """pandas would turn whole numbers with gaps into floats, which spoils codes above 2^53."""
    import numpy as np

    has_gaps = isinstance(column, list) and set(map(type, column)) == {int, type(None)}
    return np.array(column, object) if has_gaps else column


def _html_row(tag: str, values: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell(value))}</{tag}>" for value in values) + "</tr>"


def _is_empty(name: str, value: object) -> bool:
    if isinstance(value, str | list | dict) or name in ("unknown_labels", "empty_rows"):
        return not value
    return value is None


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, datetime):
        return repr(value.isoformat(" ", "seconds"))
    if isinstance(value, dict):
        return "{" + _first((f"{key!r}: {_brief(each)}" for key, each in value.items()), len(value)) + "}"
    if isinstance(value, list):
        return f"[{_first(map(_brief, value), len(value))}]"
    if hasattr(value, "shape"):
        return f"<{' x '.join(map(str, value.shape))} array>"
    return repr(value)


def _first(texts: Iterable[str], count: int) -> str:
    rest = [f"... {count - _PRINTED_ITEMS:,} more"] if count > _PRINTED_ITEMS else []
    return ", ".join([*islice(texts, _PRINTED_ITEMS), *rest])
