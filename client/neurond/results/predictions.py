"""A model's answers for some rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from neurond.protocol.labels import Label, label_text
from neurond.results.reasons import Explanation, reason_columns
from neurond.results.tabular import Columns, Result, with_kept_columns

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    """A version's outputs for each input row."""

    version: int
    names: list[str]
    values: NDArray[np.float64]  # (rows, outputs)
    lower: NDArray[np.float64] | None
    upper: NDArray[np.float64] | None
    unknown: dict[str, int]
    out_of_range: dict[str, int] = field(default_factory=dict, kw_only=True)
    missing: dict[str, int] = field(default_factory=dict, kw_only=True)  # in columns that training had whole
    kept: dict[str, list[str]]
    empty_rows: int  # of a file, passed over for having only empty cells
    remarks: list[str] = field(default_factory=list)  # on how a file was read, such as rows passed over
    levels: list[float] = field(default_factory=list)  # of the quantiles
    quantiles: NDArray[np.float64] | None = None  # (rows, outputs, levels)
    explanations: list[list[Explanation]] = field(default_factory=list)  # by row, if reasons were asked for

    def _columns(self, rows: slice) -> Columns:
        arrays = {"": self.values, "_lower": self.lower, "_upper": self.upper}
        if self.quantiles is not None:
            arrays |= {f"_q{level}": self.quantiles[:, :, index] for index, level in enumerate(self.levels)}
        answers = [
            (name + suffix, array[rows, index])
            for index, name in enumerate(self.names)
            for suffix, array in arrays.items()
            if array is not None
        ]
        return with_kept_columns(self.kept, rows, [*answers, *reason_columns(self.explanations[rows])])

    def _height(self) -> int:
        return len(self.values)


@dataclass(frozen=True, repr=False)
class Classifications(Result):
    """A version's class and class probabilities for each input row."""

    version: int
    classes: list[Label]
    indices: NDArray[np.int64]  # into `classes`, or -1 for no class
    probabilities: NDArray[np.float64]  # (rows, classes)
    top_indices: NDArray[np.int64] | None  # (rows, top_k)
    unknown: dict[str, int]
    out_of_range: dict[str, int] = field(default_factory=dict, kw_only=True)
    missing: dict[str, int] = field(default_factory=dict, kw_only=True)  # in columns that training had whole
    kept: dict[str, list[str]]
    empty_rows: int  # of a file, passed over for having only empty cells
    remarks: list[str] = field(default_factory=list)  # on how a file was read, such as rows passed over
    explanations: list[list[Explanation]] = field(default_factory=list)  # by row, if reasons were asked for

    @property
    def labels(self) -> list[Label | None]:
        """Each row's class, or None for no class."""
        choices = [*self.classes, None]
        return [choices[index] for index in self.indices.tolist()]

    @property
    def top(self) -> list[list[Label]]:
        """Each row's `top_k` best classes, best first."""
        rows = [] if self.top_indices is None else self.top_indices.tolist()
        return [[self.classes[index] for index in row] for row in rows]

    def runner_up_indices(self, rows: slice = slice(None)) -> list[NDArray[np.int64]]:
        """Each row's second-best class, then its third-best and so on to `top_k`, as an array per rank."""
        import numpy as np

        if self.top_indices is None:
            return []
        indices, top = self.indices[rows], self.top_indices[rows]
        first = np.where(indices < 0, top[:, 0], indices)  # even if too weak to show
        order = np.argsort(top == first[:, None], axis=1, kind="stable")
        return list(np.take_along_axis(top, order, axis=1).T[:-1])

    def _columns(self, rows: slice) -> Columns:
        import numpy as np

        indices, scores = self.indices[rows], self.probabilities[rows]
        labels, runners_up = np.array([*self.classes, None], object), self.runner_up_indices(rows)
        answers = [
            ("label", labels[indices].tolist()),
            ("probability", np.where(indices < 0, np.nan, scores[np.arange(len(indices)), indices])),
            *((f"label_{rank}", labels[each].tolist()) for rank, each in enumerate(runners_up, 2)),
            *((f"probability_{label_text(each)}", scores[:, i]) for i, each in enumerate(self.classes)),
        ]
        return with_kept_columns(self.kept, rows, [*answers, *reason_columns(self.explanations[rows])])

    def _height(self) -> int:
        return len(self.indices)
