"""The reasons that a call asks for: what they cost, and their form in a reply."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from typing import Any, TypeAlias

from google.protobuf.json_format import ParseDict

from neurond import results
from neurond.protocol import wire
from neurond.results.reasons import with_integers
from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.limits import LIMITS, MIB
from neurond_server.models.loaded import LoadedVersion
from neurond_server.tables.schema import SUMMARIES, Field, Split
from nn_core import Explanation, InputError
from nn_core.data.columns import EXACT, Kind, Table
from nn_core.evaluation.reasons import MOST_WORDS, MOST_WORK
from nn_core.kernels.layout import Indices

# Explains some rows. It is given their classes, in a call that classifies.
Explain: TypeAlias = Callable[[Indices | None], list[list[results.Explanation]]]

_PART_WORK = MOST_WORK // 16  # for one reply of a stream, so that replies flow and a caller can leave
_LONGEST_TEXT, _LONGEST_WORD, _LONGEST_LIST = 200, 40, 12
_REASON_BYTES = 64 + 4 * _LONGEST_TEXT + MOST_WORDS * (16 + 4 * _LONGEST_WORD)  # at the worst, unnamed
_NUMBER_BYTES = 40


class Reasons:
    """Explains the rows of one call. Its probes go straight to the model, and count as no traffic."""

    def __init__(self, version: LoadedVersion, count: int, output: str | None, *, classifying: bool) -> None:
        if not count:
            raise InputError("says what reasons are for, so ask for some too", "explain")
        self._explainer, self._count, self._output = version.explainer, count, output
        self._fields = {field.name: field for field in version.artifact.schema.fields}
        outputs = self._explainer.check(count, output, classifying=classifying)
        sizes = sorted(map(self._most_bytes, self._explainer.columns), reverse=True)
        longest_name = max(len(name.encode()) for name in version.output_names)
        self.row_bytes = outputs * (64 + longest_name + sum(sizes[:count]))
        LIMITS.check("message_mib", self.row_bytes / MIB, "one row's reasons are too many, so ask for fewer")
        self.part_rows = max(1, _PART_WORK // self._explainer.work)

    def check_row_count(self, rows: int) -> None:
        """Raise if one reply would take too long."""
        if rows > (most := MOST_WORK // self._explainer.work):
            problem = f"one call can give this model's reasons for at most {most:,} rows"
            raise ServiceError(Reason.LIMIT_REACHED, f"{problem}; send fewer, or use PredictStream")

    def of(self, table: Table, first_row: int, picked: Indices | None) -> list[list[results.Explanation]]:
        """Each row's explanations. See `Explain`."""
        rows = self._explainer.explain(
            table, self._count, output=self._output, picked=picked, first_row=first_row
        )
        return [list(map(self._shown, row)) for row in rows]

    def _most_bytes(self, column: str) -> int:
        field = self._fields.get(column)
        is_short = not field or not (field.split or field.kind.dtype.hasobject or field.kind.has_width)
        return len(column.encode()) + (_NUMBER_BYTES + 32 if is_short else _REASON_BYTES)

    def _shown(self, found: Explanation) -> results.Explanation:
        reasons = [
            results.Reason(
                each.column,
                _as_json(_as_sent(self._fields.get(each.column), each.value)),
                each.effect,
                {_cut(word, _LONGEST_WORD): effect for word, effect in each.words.items()},
            )
            for each in found.reasons
        ]
        output = wire.label_text(found.output)
        return results.Explanation(output, found.answer, found.typical, reasons, found.rest)


def reasons_asked(version: LoadedVersion, options: PredictOptions | ClassifyOptions) -> Reasons | None:
    output = options.explain if options.HasField("explain") else None
    if not options.reasons and output is None:
        return None
    return Reasons(version, options.reasons, output, classifying=isinstance(options, ClassifyOptions))


def fill_explanations(reply: Any, rows: Sequence[Sequence[results.Explanation]]) -> None:
    """Write them into a Predictions or a Classifications message."""
    for index, row in enumerate(rows):
        for each in row:
            message = reply.explanations.add(
                row=index, output=each.output, answer=each.answer, typical=each.typical, rest=each.rest
            )
            for reason in each.reasons:
                words = [{"word": word, "effect": effect} for word, effect in reason.words.items()]
                added = message.reasons.add(column=reason.column, effect=reason.effect, words=words)
                ParseDict(reason.value, added.value)


def _as_sent(field: Field | None, value: Any) -> Any:
    """Undo the reader's splitting of a column into several inputs, and its reading of booleans as numbers."""
    if field and field.split and isinstance(value, dict):
        parts = [value.get(name) for name in field.outputs]
        if field.split is Split.TAGS:
            tags = [tag for tag, held in zip(field.words, parts[1:], strict=True) if held]
            return None if value.get(field.outputs[0], 0) is None else tags
        if field.split is Split.SUMMARY:
            named = zip(SUMMARIES, parts, strict=True)
            return ", ".join(f"{name} {part:g}" for name, part in named if part is not None) or None
        return next((part for part in parts if part is not None), None)
    return bool(value) if field and field.kind is Kind.BOOLEAN and value is not None else value


def _as_json(value: Any) -> Any:
    """A value that JSON can hold, of a bounded size."""
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    if isinstance(value, timedelta):
        return (datetime.min + value % timedelta(days=1)).time().isoformat()
    if isinstance(value, list):
        return list(map(_as_json, value)) if len(value) <= _LONGEST_LIST else f"a list of {len(value):,}"
    if isinstance(value, str):
        return _cut(value, _LONGEST_TEXT)
    if isinstance(value, float):
        return None if math.isnan(value) else with_integers(value)
    return str(value) if value and abs(value) > EXACT else value  # a code that a JSON number would spoil


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."
