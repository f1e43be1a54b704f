"""What the gate's rules judge by."""

from dataclasses import dataclass, field
from typing import NamedTuple

from neurond_server.models.track_record import LATER, Halves, Performance, TrackRecord
from nn_core.evaluation.comparison import Difference

MATTERS = 0.05  # of the variance in a version's answers
SIGMAS = 3.0  # standard errors, beyond which a difference is not noise


class LostColumns(NamedTuple):
    names: list[str]
    how: str  # such as "has gone blank"
    reliance: float  # the share of the variance in the old version's answers that came from them


class Rescaling(NamedTuple):
    """The old version's losses on the new rows, with some columns scaled anew and then as they are."""

    names: list[str]
    losses: Difference
    constant: float
    is_multiplied: bool  # whether the columns matter, and each one's values are a large multiple of before


class Paired(NamedTuple):
    """The old version's loss and the new one's, on rows that neither learned."""

    losses: Difference
    constant: float
    squares_agree: bool  # for regression, whether the new one's squared errors are larger too


@dataclass
class Trial:
    """How the old version did on the new table. What could not be measured is left out."""

    on_new_rows: Performance | None = None  # or on all rows, if it cannot tell which are new
    on_known_rows: Performance | None = None
    false_matches: float = 0.0  # the share of the known rows that are in truth new
    paired: Paired | None = None
    lost_columns: list[LostColumns] = field(default_factory=list)
    rescaling: Rescaling | None = None
    halves: Halves | None = None  # by the old version's median
    same_scored_rows: bool = False  # whether both versions' held-out scores are for the same rows
    overlap: float = 0.0  # the share of the table that the old version learned
    has_copies: bool = False  # whether many rows are repeated

    @property
    def lost_names(self) -> set[str]:
        """The columns that are known to be broken in some other way than by their unit."""
        return {name for lost in self.lost_columns if lost.reliance >= MATTERS for name in lost.names}


@dataclass(frozen=True)
class Evidence:
    """Both versions' track records, and the old one's trial."""

    before: TrackRecord
    after: TrackRecord
    trial: Trial
    name: str  # what to call the old version
    metric: str

    @property
    def is_dated(self) -> bool:
        return LATER in (self.before.scored_on, self.after.scored_on)
