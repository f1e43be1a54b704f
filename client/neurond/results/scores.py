"""How well a model predicts."""

from __future__ import annotations

from dataclasses import dataclass, field

from neurond.results.tabular import Listing, Result
from neurond.results.text import METRICS


@dataclass(frozen=True, repr=False)
class ClassScore(Result):
    """Precision and recall for one class, and its row of the confusion matrix."""

    label: str
    rows: int
    precision: float | None
    recall: float | None
    predicted: list[int]


@dataclass(frozen=True, repr=False)
class Importance(Result):
    """How much the loss rises when one column is shuffled."""

    column: str
    rise: float


@dataclass(frozen=True, repr=False)
class CalibrationBin(Result):
    """Rows with a similar predicted probability, and how often it came true."""

    rows: int
    predicted: float
    observed: float


@dataclass(frozen=True, repr=False)
class LabelScore(Result):
    """The scores for one of several yes/no targets. `rows` counts those in which it is truly yes."""

    name: str
    rows: int
    accuracy: float
    log_loss: float
    auc: float | None
    precision: float | None
    recall: float | None
    calibration: Listing[CalibrationBin] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Mistake(Result):
    """How many rows of one class were taken for another. Classes are given by index."""

    actual: int
    predicted: int
    rows: int


@dataclass(frozen=True, repr=False)
class TargetFit(Result):
    """The errors on one regression target, with a sample of (prediction, error) pairs."""

    name: str
    rmse: float
    mae: float
    r2: float | None
    sample: list[list[float]] | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Diagnostics(Result):
    """The data behind a report's charts."""

    calibration: Listing[CalibrationBin]
    mistakes: Listing[Mistake]
    targets: Listing[TargetFit]
    points: list[list[float]] | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Scores(Result):
    """How well a model predicts some rows. Metrics that do not apply to its task are None."""

    rows: int
    accuracy: float | None
    log_loss: float | None
    auc: float | None
    rmse: float | None
    mae: float | None
    r2: float | None
    classes: Listing[ClassScore] = field(repr=False)
    labels: Listing[LabelScore] = field(repr=False)
    unknown_labels: int
    importance: Listing[Importance]
    diagnostics: Diagnostics | None = field(repr=False)
    standard_errors: dict[str, float] = field(repr=False)  # of a training's held-out metrics, by name


@dataclass(frozen=True, repr=False)
class Evaluation(Scores):
    """Scores from `evaluate`, with the number of the version that was scored."""

    version: int
    remarks: list[str] = field(default_factory=list)  # on how a file was read, such as rows passed over


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Two versions' losses on the same rows. `difference` ± `uncertainty` is a 95% interval."""

    first: int
    second: int
    metric: str
    rows: int
    first_loss: float
    second_loss: float
    difference: float  # the second loss less the first
    uncertainty: float | None


@dataclass(frozen=True, repr=False)
class CompareResult(Comparison):
    """What `compare` returns: the comparison, and all of each version's scores."""

    first_scores: Scores = field(repr=False)
    second_scores: Scores = field(repr=False)
    remarks: list[str]


def metrics_of(*sets: Scores | None) -> list[str]:
    """The names of the metrics that any of these has."""
    return [name for name in METRICS if any(getattr(each, name, None) is not None for each in sets)]
