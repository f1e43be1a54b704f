"""Findings as the reply of Monitor: plain words, and histograms to draw."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from neurond.protocol.labels import label_text
from neurond.v1.monitoring_pb2 import Drift, HistogramBin, MonitorResponse
from neurond_server.common.times import timestamp
from neurond_server.prediction.watching.findings import FEW_ROWS, Findings
from nn_core.errors import quoted
from nn_core.evaluation.drift import BELOW, Change
from nn_core.features.kinds import Feature
from nn_core.features.profile import ColumnProfile
from nn_core.kernels.bins import FAR, MISSING
from nn_core.kernels.layout import Indices
from nn_core.kernels.readings import SIZE, TERMS
from nn_core.model.meter import Meter
from nn_core.model.outputs import Task
from nn_core.model.profile import class_boundary

_NO_PROFILE = (
    "This version has no profile of its training rows, so only missing values and new categories can be "
    "noticed. To compare everything, train it again."
)
_PHRASES = {SIZE: "vectors have a size", TERMS: "texts have a count of common terms"}


class _Wording(NamedTuple):
    """How to speak of one column's readings."""

    feature: Feature
    phrase: str  # follows a share, as in "40% of values are"
    code_text: Callable[[int], str]


def describe(findings: Findings) -> MonitorResponse:
    meter, whole = findings.meter, findings.whole
    moved_on = findings.test.moved_on(whole.counts)
    wordings, columns = list(_wordings(meter)), []
    for name, place in findings.places().items():
        columns.append(column := _drift(findings, place, wordings[place]))
        column.importance = meter.importances[name]
        if moved_on[place] and not column.drifted:
            column.change = "it counts on from training's values, which is not taken for drift"
    answers = _drift(findings, len(meter.subjects), wordings[-1])
    if len(meter.head.classes) == 2 and whole.rows:
        answers.change = "; ".join(filter(None, [_positive_share(meter, answers), answers.change]))
    columns.sort(key=lambda each: (-each.size * each.importance, -each.size, -each.importance))
    remarks = [] if meter.has_profile else [_NO_PROFILE]
    if 0 < whole.rows < FEW_ROWS:
        remarks.append("With so few rows, only a large change can be told from chance.")
    return MonitorResponse(
        rows=whole.rows,
        start_time=timestamp(whole.start) if whole.rows else None,
        drifted=[each.name for each in columns if each.drifted],
        columns=columns,
        answers=answers,
        remarks=remarks,
    )


def _positive_share(meter: Meter, answers: Drift) -> str:
    """How often a version of two classes has answered with the positive one, if its bins tell."""
    side, boundary = meter.head.positive(), class_boundary(meter.head)
    if boundary not in meter.profiles[-1].edges:
        return ""
    bins = [each for each in answers.bins if (each.HasField("low") and each.low >= boundary) == side]
    before, now = sum(each.training for each in bins), sum(each.live for each in bins)
    share = f"{quoted(label_text(meter.head.classes[side]))} is the answer in {_percent(now)} of rows"
    return share + f", against {_percent(before)} in training" * meter.has_profile


def _wordings(meter: Meter) -> Iterator[_Wording]:
    for feature, position in meter.subjects:
        if position is None:
            yield _Wording(feature, _PHRASES.get(feature.reading, "values are"), feature.code_text)
        else:
            yield _Wording(feature, f"values at index {position} are", feature.code_text)
    head, phrase = meter.head, "answers are"
    labels = list(map(label_text, head.classes))
    if len(labels) > 2:
        name = "class"
    elif labels:
        name, phrase = f"probability_{labels[-1]}", f"probabilities of {quoted(labels[1])} are"
    elif head.task is Task.MULTILABEL:
        name, phrase = "yeses", "rows expect a number of yeses"
    else:
        name = head.outputs[0] if head.outputs else "output_0"
    yield _Wording(Feature(name), phrase, lambda code: labels[code - 1])


def _drift(findings: Findings, place: int, words: _Wording) -> Drift:
    meter, finding = findings.meter, findings.found.get(place)
    profile, stretch = meter.profiles[place], finding.stretch if finding else findings.whole
    bins = _named_levels(profile, words) if meter.code_sizes[place] else _ranges(profile, words)
    training, live = findings.test.training[place] * meter.has_profile, stretch.counts[place]
    change = _in_words(finding.change, profile, bins, words) if finding else ""
    return Drift(
        name=words.feature.name,
        drifted=bool(finding),
        change=change,
        size=finding.change.size if finding else 0,
        rows=stretch.rows,
        start_time=timestamp(stretch.start) if stretch.rows else None,
        out_of_range=live[FAR],
        bins=_with_shares(bins, training, live),
    )


def _named_levels(profile: ColumnProfile, words: _Wording) -> list[HistogramBin]:
    labels = [
        *(quoted(words.code_text(code)) for code in profile.codes),
        "other known levels",
        "new or very rare",
    ]
    return [HistogramBin(label=label) for label in labels]


def _ranges(profile: ColumnProfile, words: _Wording) -> list[HistogramBin]:
    ends = pairwise([None, *profile.edges, None])
    return [HistogramBin(label=words.feature.range_text(low, high), low=low, high=high) for low, high in ends]


def _with_shares(bins: list[HistogramBin], training: Indices, live: Indices) -> Iterator[HistogramBin]:
    before, now = ((counts[:FAR] / max(counts[:FAR].sum(), 1)).tolist() for counts in (training, live))
    for place, each in (*enumerate(bins), (MISSING, HistogramBin(label="missing"))):
        each.training, each.live = before[place], now[place]
        if each.training or each.live or each.HasField("low") or each.HasField("high"):
            yield each


def _in_words(change: Change, profile: ColumnProfile, bins: list[HistogramBin], words: _Wording) -> str:
    (event, before, now), phrase, feature = change, words.phrase, words.feature
    if event == MISSING:
        phrase, what = "values are" if phrase in _PHRASES.values() else phrase, "missing"
    elif event == FAR and profile.bounds:
        what = "far outside training's range of {} to {}".format(*map(feature.reading_text, profile.bounds))
    elif event < BELOW:
        what = bins[event].label
    elif now > before:
        what = feature.range_text(None, profile.edges[event - BELOW])
    else:
        what, before, now = feature.range_text(profile.edges[event - BELOW], None), 1 - before, 1 - now
    return f"{_percent(now)} of {phrase} {what}, {'up' if now > before else 'down'} from {_percent(before)}"


def _percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")
