"""What `threshold` returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from neurond.results.decisions import Decision, OperatingPoint
from neurond.results.tabular import Columns, Listing, Result
from neurond.results.versions import Publication


@dataclass(frozen=True, repr=False)
class ThresholdResult(Result):
    """A version's trade-off, the choice made on it, and the new version. As a table it has a row a point."""

    version: int  # that was examined
    positive: str
    measured_on: str
    points: Listing[OperatingPoint] = field(repr=False)
    current: float = field(repr=False)  # the threshold among them that is nearest to how that version decides
    decision: Decision | None
    publication: Publication | None  # None if nothing was stored
    remarks: list[str]

    def _columns(self, rows: slice) -> Columns:
        return self.points._columns(rows)

    def _height(self) -> int:
        return len(self.points)
