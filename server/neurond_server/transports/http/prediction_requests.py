"""What a request to predict or classify asks for, from its path, its query and its JSON."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from neurond.v1.data_pb2 import ClassifyOptions, PredictOptions, Table
from neurond_server.common.errors import blaming
from neurond_server.tables import flat
from neurond_server.transports.http.messages import merge_object, merge_query, parameters
from neurond_server.web.json_values import as_sent
from nn_core import InputError

OPTIONS: dict[str, Any] = {"Predict": PredictOptions, "Classify": ClassifyOptions}


class Asked(NamedTuple):
    network: str
    options: Any  # PredictOptions or ClassifyOptions
    keep: list[str]
    table: Table  # the id of a dataset, or how to read a file
    rows: list[Any] | None  # as JSON values

    @property
    def needs_stream(self) -> bool:
        """Whether it asks for what only PredictStream can do."""
        return bool(self.keep or self.table.ListFields())

    def flat_rows(self) -> list[Any]:
        """The rows as `batch_of_rows` takes them."""
        with blaming("inputs"):
            return list(map(_flat_row, as_sent(self.rows or [])))


def asked_by(method: str, network: str, query: Iterable[tuple[str, str]], body: Any) -> Asked:
    """`body` is the rows, or an object of them and any options. Those outrank the query's."""
    options, table, keep = OPTIONS[method](), Table(), list[str]()
    of_table = parameters(Table.DESCRIPTOR)
    others = "keep", *of_table
    if query:
        keep = [text for name, text in query if name == "keep"]
        merge_query(table, [pair for pair in query if pair[0] in of_table])
        merge_query(options, [pair for pair in query if pair[0] not in others], others)
    fields = {"rows": body} if isinstance(body, list) else body
    if not isinstance(fields, dict):
        raise InputError('the JSON must be an object, as in {"rows": [{"age": 31}]}')
    rows = fields.pop("rows", None)
    if not isinstance(rows, list | None):
        raise InputError('must be a list, even of one row, as in {"rows": [{"age": 31}]}', "rows")
    if (kept := fields.pop("keep", None)) is not None:
        keep = [kept] if isinstance(kept, str) else kept
        if not (isinstance(keep, list) and all(isinstance(name, str) for name in keep)):
            raise InputError("must be a list of columns' names", "keep")
    if rows is None and fields and not fields.keys() & {*of_table, *parameters(options.DESCRIPTOR)}:
        raise InputError('are absent; put even one row in a list, as in {"rows": [{"age": 31}]}', "rows")
    for name, value in fields.items():
        merge_object(table if name in of_table else options, {name: value}, others)
    options.packed = True
    return Asked(network, options, keep, table, rows)


def _flat_row(row: Any) -> Any:
    if isinstance(row, dict):
        return {name: flat(cell) for name, cell in row.items()}
    return list(map(flat, row)) if isinstance(row, list) else row
