"""The templates' environment, with their helper functions. The console's templates build on it."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import jinja2
import numpy as np

from neurond.protocol.labels import label_text
from neurond.report import palette, plane
from neurond.results import CalibrationBin, TargetFit, Version
from neurond.results.decisions import decision_lines
from neurond.results.scores import metrics_of
from neurond.results.text import METRICS, STOPS, cell, counted, printable
from neurond.results.versions import scored_alike

_MOST_CONFUSED = 30  # classes, above which a matrix gives way to a list of mistakes
_MINUS = "\N{MINUS SIGN}"
_NOTHING = "\N{EN DASH}"


def number(value: float | None, metric: str = "") -> str:
    if value is None:
        return _NOTHING
    if metric == "accuracy":
        return percent(value, 2)
    if metric in ("r2", "log_loss"):  # show 0, and not -4.274e-06 or 1.110e-15
        value = round(value, 4 if metric == "r2" else 12) + 0.0
    whole = isinstance(value, int) or not value or 1000 <= abs(value) < 1e15
    return (f"{value:,.0f}" if whole else cell(value)).replace("-", _MINUS)


def percent(share: float | None, digits: int = 1) -> str:
    """A share as a percentage. It is never rounded to 0% or 100%."""
    if share is None:
        return _NOTHING
    least = 10 ** -(digits + 2)
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, least), 1 - least):.{digits}%}"


def shortened(label: object, most: int = 80) -> str:
    """A label cut to length in its middle, since long names often differ only at their ends."""
    text = printable(label_text(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def moment(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M")


def equation(neuron: Sequence[float], names: Sequence[str]) -> str:
    terms = zip(
        neuron, [*(f" \N{MULTIPLICATION SIGN} {shortened(name, 30)}" for name in names), ""], strict=True
    )
    text = " ".join(f"{_MINUS if weight < 0 else '+'} {abs(weight):.3g}{name}" for weight, name in terms)
    return text[2:] if text[0] == "+" else _MINUS + text[2:]


def shade(count: int, rows: int) -> int:
    """The shade of a confusion matrix's cell. It follows the share's square root, so rare mistakes show."""
    return round((len(palette.SHADES) - 1) * math.sqrt(count / rows))


def calibration_gap(bins: Sequence[CalibrationBin]) -> float:
    gaps = sum(each.rows * abs(each.predicted - each.observed) for each in bins)
    return gaps / max(sum(each.rows for each in bins), 1)


def losses(versions: Sequence[Version], like: Version) -> dict[int, float]:
    scored = {
        each.number: each.training.scores for each in versions if each.training and scored_alike(each, like)
    }
    return {key: each.log_loss or each.rmse or 0 for key, each in scored.items() if each}


def drawable(fit: TargetFit) -> bool:
    """Whether the sample is pairs of finite numbers. An edited model file may hold anything."""
    sample = np.array(fit.sample or [], float)
    return sample.shape[1:] == (2,) and bool(np.isfinite(sample).all())


def _as_text(value: object) -> object:
    """Escape control characters, which could reorder a line and which HTML escaping lets through."""
    return printable(value) if type(value) is str else value


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("neurond.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {each.__name__: each for each in (number, percent, shortened, moment, counted)}
TEMPLATES.filters["heading"] = lambda metric: f"#{METRICS[metric]}"
TEMPLATES.filters["over_numbers"] = "#{}".format
TEMPLATES.tests["drawable"] = drawable
TEMPLATES.globals |= {each.__name__: each for each in (equation, metrics_of, shade, calibration_gap, losses)}
TEMPLATES.globals |= {
    "METRICS": METRICS,
    "STOPS": STOPS,
    "MOST_CONFUSED": _MOST_CONFUSED,
    "scored_alike": scored_alike,
    "decision_lines": decision_lines,
    "tally": Counter,
    "worth_a_file": plane.worth_a_file,
}
TEMPLATES.globals |= {"palette": palette, "FEW_POINTS": plane.FEW_POINTS}
