"""Reading what a training is to learn from: its rows, targets, weights and validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from neurond.protocol.keys import fold
from neurond.v1.training_pb2 import Settings
from neurond_server.common.errors import blaming
from neurond_server.jobs.settings import column_kinds
from neurond_server.tables import Reader, Remark, Schema, Source, read_labels, read_table, sentences
from neurond_server.tables.formats.detect import read_blocks
from nn_core import Dataset, InputError
from nn_core.automl.constraints import DIRECTIONS
from nn_core.data.columns import Column, Kind, Label, Table, kind_of
from nn_core.errors import listed
from nn_core.training.dataset import BALANCED

_SPECIAL = ("weight_column", "group_column", "time_column")


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    schema: Schema
    settings: Settings  # with column names spelled as the data spells them
    remarks: list[str]  # on how the files were read

    def schema_with(self, ignored: Mapping[str, str]) -> Schema:
        """The schema, saying why the core left some columns out."""
        fields = (
            msgspec.structs.replace(f, reason=ignored.get(f.name, f.reason)) for f in self.schema.fields
        )
        return msgspec.structs.replace(self.schema, fields=tuple(fields))


def read_training_data(
    sources: Mapping[str, Source],
    settings: Settings,
    asked: Mapping[str, str],
    remembered: Schema | None,
    *,
    automatic: bool,
    positive: Label | None = None,
) -> TrainingData:
    """`sources` are keyed like TrainRequest's tables. `asked` are this request's own column kinds."""
    if settings.target and "targets" in sources:
        raise InputError("name the target among the inputs or send targets apart, not both", "target")
    remarks: list[Remark] = []
    with blaming("inputs"):
        schema, table = read_table(
            sources["inputs"],
            kinds=column_kinds(asked),
            labels=list(settings.target),
            remembered=remembered,
            unsplit=[settings.weight_column, settings.group_column] if automatic else None,
            on_remarks=remarks.extend,
            stands_alone=sources.keys().isdisjoint(["targets", "weights"]),
        )
    settings = _respelled(settings, schema, asked)
    if remembered:  # callers who send values by position rely on the earlier order
        schema = schema.ordered([field.name for field in remembered.fields])
    if "targets" in sources:
        apart, targets = _labels(sources, "targets")
        if clash := [name for name in targets if name and name in table]:
            raise InputError(
                f"{listed(clash)} is among the inputs too; name it as the target instead", "targets"
            )
        named = [field for field in apart.fields if field.name]
        schema = msgspec.structs.replace(schema, fields=(*schema.fields, *named))
    elif settings.target:
        targets = {name: table[name] for name in settings.target}
    else:
        raise InputError(f"say which column to predict; the columns are {listed(table)}", "target")

    weights, groups, times = (_column(table, getattr(settings, name), name) for name in _SPECIAL)
    if "weights" in sources:
        weights = next(iter(_labels(sources, "weights")[1].values()))
    aside = {*settings.target, settings.weight_column, settings.group_column} - {""}
    if not automatic and times is not None and kind_of(times).is_temporal:
        aside.add(settings.time_column)  # a plain network takes only numbers
    dataset = Dataset(
        inputs={name: column for name, column in table.items() if name not in aside},
        targets=targets,
        weights=weights,
        class_weights=BALANCED if settings.balance_classes else dict(settings.class_weights),
        groups=groups,
        times=times,
        forced=frozenset(settings.columns),
        texts=frozenset(field.name for field in schema.fields if field.kind is Kind.TEXT),
        positive=positive,
    )
    if "validation_inputs" in sources:
        dataset = replace(dataset, validation=_validation(sources, schema, dataset, settings, remarks))
    return TrainingData(dataset, schema, settings, sentences(remarks))


def _labels(sources: Mapping[str, Source], field: str) -> tuple[Schema, dict[str, Column]]:
    with blaming(field):
        return read_labels(sources[field])


def _respelled(settings: Settings, schema: Schema, asked: Mapping[str, str]) -> Settings:
    spelled = Settings()
    spelled.CopyFrom(settings)
    for field in ("target", *DIRECTIONS):
        getattr(spelled, field)[:] = [schema.find(name, field) for name in getattr(settings, field)]
    for name in _SPECIAL:
        if getattr(settings, name):
            setattr(spelled, name, schema.find(getattr(settings, name), name))
    for name, kind in asked.items():
        del spelled.columns[name]
        spelled.columns[schema.find(name, "columns")] = kind
    return spelled


def _column(table: Table, name: str, field: str) -> Column | None:
    if name and name not in table:
        raise InputError(f"{listed([name])} cannot also be {Kind.IGNORED}", field)
    return table[name] if name else None


def _validation(
    sources: Mapping[str, Source],
    schema: Schema,
    training: Dataset,
    settings: Settings,
    remarks: list[Remark],
) -> Dataset:
    apart = "validation_targets" in sources
    if not (apart or settings.target):
        raise InputError("are needed, since the training targets came apart too", "validation_targets")
    source, labels = sources["validation_inputs"], [] if apart else list(training.targets)
    try:
        weighted = settings.weight_column and has_column(source, schema, settings.weight_column)
        extras = [settings.weight_column] if weighted else []
        table = Reader(schema, [*training.inputs, *labels, *extras], stands_alone=not apart).hold(
            source,
            lambda found: remarks.extend(
                Remark(topic, f"{detail} in the validation file") for topic, detail in found
            ),
        )
        targets = (
            read_labels(sources["validation_targets"])[1] if apart else {name: table[name] for name in labels}
        )
        weights = table[settings.weight_column] if weighted else None
        return Dataset(table, targets, weights, class_weights=training.class_weights)
    except InputError as error:
        raise InputError(error.problem, "validation_inputs") from None


def has_column(source: Source, schema: Schema, name: str) -> bool:
    first = next(read_blocks(source, [field.name for field in schema.fields]), None)
    return first is not None and fold(name) in map(fold, first.columns)
