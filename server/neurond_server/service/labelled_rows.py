"""The rows with targets that a call scores: its own, or the logged ones that have outcomes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from neurond.v1.service_pb2 import CompareRequest, EvaluateRequest
from neurond.v1.thresholds_pb2 import SetThresholdRequest
from neurond_server.common.errors import blaming
from neurond_server.common.names import Reference
from neurond_server.models.loaded import LoadedVersion
from neurond_server.rows.cells import form_of
from neurond_server.rows.sources import Spool
from neurond_server.service.logged_rows import labelled_log
from neurond_server.service.model_base import ModelServices
from neurond_server.store import Store
from neurond_server.tables import Reader, Remark, Source, read_labels
from nn_core import InputError
from nn_core.data.columns import Table, row_count, take_rows

_Scoring: TypeAlias = EvaluateRequest | CompareRequest | SetThresholdRequest
no_rows: Source = list


def rows_to_score(
    services: ModelServices, reference: str, requests: Iterator[_Scoring], *, logged: bool
) -> Iterator[_Scoring]:
    """The caller's own stream or, if it asks for the `logged` rows, one that sends those."""
    if not logged:
        return requests
    if any(form_of(each.inputs, "inputs") or form_of(each.targets, "targets") for each in requests):
        raise InputError("cannot go with a table; score on one or the other", "logged")
    pieces = labelled_log(services, Reference.parse(reference)[0]).as_table()
    return (EvaluateRequest(inputs=piece) for piece in pieces)


@contextmanager
def spooled(store: Store, requests: Iterable[_Scoring]) -> Iterator[tuple[Source, Source | None]]:
    """A stream's inputs, and its targets if they came apart, gathered so that they can be read again."""
    with blaming("inputs"), Spool(store, "inputs") as inputs, Spool(store, "targets") as targets:
        for request in requests:
            inputs.add(request.inputs)
            targets.add(request.targets)
        yield inputs.source() or no_rows, targets.source()


def labelled_batches(
    loaded: LoadedVersion,
    inputs: Source,
    targets: Source | None,
    on_remarks: Callable[[Sequence[Remark]], None] = lambda _: None,
    extras: Sequence[str] = (),
) -> Iterator[tuple[Table, Table]]:
    """Inputs and their targets. The inputs also hold the columns `extras`."""
    names = loaded.artifact.targets
    schema = loaded.artifact.schema
    columns = [*loaded.artifact.inputs, *extras]
    if targets is None:
        if not names:
            raise InputError("are needed, since this model was given none by name", "targets")
        reader = Reader(schema, [*columns, *names], stands_alone=True)
        for table, _ in reader.stream(inputs, on_remarks=on_remarks):
            yield table, {name: table[name] for name in names}
        return
    with blaming("targets"):
        labels, done = read_labels(targets)[1], 0
    if labels.keys() == set(names):
        labels = {name: labels[name] for name in names}
    for table, _ in Reader(schema, columns).stream(inputs, on_remarks=on_remarks):
        rows, done = slice(done, done + row_count(table)), done + row_count(table)
        if done <= row_count(labels):
            yield table, take_rows(labels, rows)
    if done != row_count(labels):
        raise InputError(
            f"{done:,} rows of inputs need as many targets, not {row_count(labels):,}", "targets"
        )
