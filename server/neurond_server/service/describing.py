"""Describing columns: a table's before it is trained on, and the inputs of a version."""

from collections.abc import Sequence

from neurond.v1 import console_pb2 as pb
from neurond.v1.training_pb2 import Settings
from neurond_server.common.errors import Reason, ServiceError, blaming
from neurond_server.jobs.settings import column_kinds
from neurond_server.models.artifact import Artifact, column_uses
from neurond_server.rows.sources import open_table
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.tables import Field, Remark, read_table, sentences
from neurond_server.tables.training import example_cells
from nn_core import Task
from nn_core.data.columns import Kind, row_count
from nn_core.features.kinds import Feature
from nn_core.features.profile import ColumnProfile
from nn_core.features.selection import choose_features
from nn_core.model.targets import classifying_head, infer_task

_PREVIEWED_CELLS = 200_000  # since the server's own process reads them, and not a worker
_MOST_LEVELS = 200


class Describing(ModelServices):
    def PreviewTable(self, request: pb.PreviewTableRequest, _: Call) -> pb.PreviewTableResponse:
        base, remarks = self._trained_base(request.network), list[Remark]()
        with blaming("inputs"), open_table(self.store, request.inputs, "inputs") as source:
            schema, table = read_table(
                source,
                kinds=column_kinds(request.columns),
                labels=list(request.target),
                remembered=base.schema if base else None,
                on_remarks=remarks.extend,
                stands_alone=True,
                most_cells=_PREVIEWED_CELLS,
            )
            examples = example_cells(source, schema)
        rows = row_count(table) if table else 0
        targets = {field.name: table.pop(field.name) for field in schema.fields if field.label}
        inherited = base.training.overrides.columns if base and base.training else {}
        forced = {*inherited, *map(schema.find, request.columns)}
        texts = {field.name for field in schema.fields if field.kind is Kind.TEXT}
        features, ignored = choose_features(table, forced, texts)
        task = infer_task(targets, table) if targets else None
        return pb.PreviewTableResponse(
            rows=rows,
            partial=rows * len(schema.fields) >= _PREVIEWED_CELLS,
            columns=[
                pb.ColumnPreview(
                    name=use.name,
                    kind=use.kind,
                    role=use.role,
                    reason=ignored.get(use.name, use.reason),
                    examples=examples.get(use.name, ()),
                )
                for use in column_uses(schema, features, Settings())
            ],
            task=task or "",
            classes=len(classifying_head(targets).classes) if task is Task.CLASSIFICATION else 0,
            remarks=sentences(remarks),
        )

    def DescribeInputs(self, request: pb.DescribeInputsRequest, _: Call) -> pb.DescribeInputsResponse:
        loaded = self.cache.get(request.network)
        model = loaded.model
        features = {each.name: each for each in model.encoder.features}
        profiles = model.profile.columns if model.profile else {}
        inputs = [
            _input_column(field, features.get(field.name), profiles.get(field.name))
            for field in loaded.artifact.input_fields
        ]
        return pb.DescribeInputsResponse(version=loaded.number, inputs=inputs)

    def _trained_base(self, network: str) -> Artifact | None:
        """The version whose columns a training of this network would remember."""
        try:
            artifact = self.cache.get(network).artifact if network else None
        except ServiceError as error:
            if error.reason in (Reason.NOT_FOUND, Reason.NOT_READY, Reason.DATA_LOSS):
                return None
            raise
        return artifact if artifact and artifact.training else None


def _input_column(field: Field, feature: Feature | None, profile: ColumnProfile | None) -> pb.InputColumn:
    """A column that the reader splits into tags or summaries has no one feature, and so no typical value."""
    kind = feature.kind if feature else field.kind
    column = pb.InputColumn(name=field.name, kind=kind, width=field.width)
    levels: Sequence[str] = getattr(feature, "levels", ())
    column.levels.extend(filter(None, levels[:_MOST_LEVELS]))
    if column.levels:
        column.typical = column.levels[0]
    elif feature and profile and (middle := profile.quantiles(1)):
        if kind is Kind.BOOLEAN:
            column.typical = "true" if middle[0] >= 0.5 else "false"
        elif kind is Kind.NUMBER or kind.is_temporal:
            spell = feature.reading_text if kind.is_temporal else "{:.12g}".format
            column.typical = spell(middle[0])
            column.bounds.extend(map(spell, profile.bounds or ()))
    return column
