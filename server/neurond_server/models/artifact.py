"""A model with its schema and training record, all of which are saved in the model file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
from google.protobuf import json_format

import nn_core
from neurond.protocol import wire
from neurond.v1.resources_pb2 import ColumnUse, Version
from neurond.v1.service_pb2 import CreateNetworkRequest
from neurond.v1.training_pb2 import Settings, Training
from neurond_server.common.limits import LIMITS
from neurond_server.models.decisions import decision_message, restate
from neurond_server.models.messages import given_weights
from neurond_server.models.track_record import TrackRecord
from neurond_server.tables import Field, Schema
from nn_core import Model, ModelFileError, Task
from nn_core.data.columns import Kind
from nn_core.features.encoder import Encoder
from nn_core.features.kinds import Feature
from nn_core.features.kinds.datetime import DateFeature
from nn_core.model import file as modelfile
from nn_core.networks.architecture import Architecture


@dataclass(frozen=True)
class Artifact:
    model: Model
    schema: Schema  # holds every column that the model reads, and its targets
    training: Training | None = None
    track_record: TrackRecord | None = None  # its key among the notes is "profile"

    @classmethod
    def of(cls, model: Model) -> Self:
        """Wrap a model that the server has not trained. Its schema is derived from its encoder."""
        inputs = list(map(_field_for, model.encoder.features))
        kind = Kind.NUMBER if model.head.task in (None, Task.REGRESSION) else Kind.CATEGORY
        names = [name for name in model.head.targets if name and name not in {field.name for field in inputs}]
        return cls(model, Schema((*inputs, *(Field(name, kind, label=True) for name in names))))

    @classmethod
    def define(cls, request: CreateNetworkRequest) -> Self:
        """Create the untrained plain network that a request defines."""
        check_size([Architecture.parse(request.layers)])
        choices = {
            name: getattr(request, name) for name in ("init", "radius", "seed") if request.HasField(name)
        }
        return cls.of(
            nn_core.create(request.layers, weights=given_weights(request.weights) or None, **choices)
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        model = nn_core.load(path)
        if "schema" not in model.notes:
            return cls.of(model)
        try:
            schema = msgspec.convert(model.notes["schema"], Schema)
            track_record = msgspec.convert(model.notes.get("profile"), TrackRecord | None)
            fields = model.notes.get("training")
            training = (
                json_format.ParseDict(fields, Training(), ignore_unknown_fields=True) if fields else None
            )
        except (ValueError, TypeError, json_format.ParseError) as error:
            raise ModelFileError("the model file's notes are damaged; save it again") from error
        loaded = cls(model, schema, training, track_record)
        return loaded if loaded.schema_fits else replace(cls.of(model), training=training)

    def dump(self, *, readable: bool = False) -> bytes:
        notes = {**self.model.notes, "schema": msgspec.to_builtins(self.schema), "training": None}
        if self.track_record:
            notes["profile"] = msgspec.to_builtins(self.track_record)
        if self.training:
            notes["training"] = json_format.MessageToDict(self.training, preserving_proto_field_name=True)
        return modelfile.dump(
            replace(self.model, encoder=self._zoned_encoder, notes=notes), readable=readable
        )

    @property
    def _zoned_encoder(self) -> Encoder:
        """Training saw only clock times. With their zones, `nn_core` reads times as the server does."""
        zones = {field.name: field.zones for field in self.schema.fields}
        features = (
            msgspec.structs.replace(each, zones=zones.get(each.name))
            if isinstance(each, DateFeature)
            else each
            for each in self.model.encoder.features
        )
        return msgspec.structs.replace(self.model.encoder, features=tuple(features))

    @property
    def schema_fits(self) -> bool:
        widths = {
            name: field.width
            for field in self.schema.fields
            if field.kind is not Kind.IGNORED
            for name in field.outputs
        }
        unique = len({field.name for field in self.schema.fields}) == len(self.schema.fields)
        return unique and all(widths.get(each.name) == each.width for each in self.model.encoder.features)

    @property
    def inputs(self) -> list[str]:
        """The table's columns that the model needs."""
        return self.schema.sources(feature.name for feature in self.model.encoder.features)

    @property
    def input_fields(self) -> list[Field]:
        """Those columns, in the schema's order."""
        names = set(self.inputs)
        return [field for field in self.schema.fields if field.name in names]

    @property
    def targets(self) -> list[str]:
        """The target columns, in the order of the outputs."""
        return [field.name for field in self.schema.ordered(self.model.head.targets).fields if field.label]

    def describe(self, origin: str) -> Version:
        members, classes = [member.architecture for member in self.model.members], self.model.head.classes
        version = Version(
            origin=origin,
            automatic=self.model.automatic,
            members=map(str, members),
            outputs=len(self.model.output_names),
            parameters=sum(member.parameter_count for member in members),
            task=self.model.head.task or "",
            classes=map(wire.label_text, classes),
            label_type=wire.label_type(classes),
            columns=column_uses(
                self.schema,
                self.model.encoder.features,
                self.training.overrides if self.training else Settings(),
            ),
            training=self.training,
        )
        if decision := self.model.head.decision:
            version.decision.CopyFrom(decision_message(self.model.head, decision))
            if version.training.HasField("scores"):
                restate(version.training.scores, self.model.head)
        return version


def _field_for(feature: Feature) -> Field:
    zones = feature.zones if isinstance(feature, DateFeature) else None
    unit = "s" if feature.kind is Kind.TIME else ""
    return Field(feature.name, feature.kind, width=feature.width, unit=unit, zones=zones)


def trained_artifact(model: Model, schema: Schema, base: Artifact | None) -> Artifact:
    """Wrap a trained model. If it trained on from a bare matrix, it keeps the column names of `base`."""
    artifact = Artifact(model, schema)
    return artifact if artifact.schema_fits or base is None else Artifact(model, base.schema)


def column_uses(schema: Schema, features: Sequence[Feature], settings: Settings) -> list[ColumnUse]:
    inputs = [each.name for each in features]
    # The reader gives text as a category, and training finds out which it is.
    with_terms = {each.name: each.kind for each in features if each.terms}
    uses = {each.name: each.use for each in features}
    special = {settings.weight_column: "weight", settings.group_column: "group", settings.time_column: "time"}
    roles = special | {"": "unused"} | dict.fromkeys(schema.sources(inputs), "input")
    return [
        ColumnUse(
            name=field.name,
            kind=with_terms.get(field.name, field.kind),
            role="target" if field.label else roles.get(field.name, "unused"),
            reason=_with_terms(field.reason)
            if field.name in with_terms
            else "; ".join(filter(None, [field.reason, uses.get(field.name)])),
            width=field.width,
        )
        for field in schema.fields
    ]


def _with_terms(reason: str) -> str:
    return "; ".join(
        ["its words are read", *(note for note in reason.split("; ") if note not in ("labels", ""))]
    )


def check_size(members: list[Architecture]) -> None:
    parameters = sum(each.parameter_count for each in members)
    layers = max(len(each.layers) for each in members)
    LIMITS.check("parameters", parameters, f"the network has {parameters:,} parameters")
    LIMITS.check("layers", layers, f"the network has {layers} layers")
