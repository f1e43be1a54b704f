"""What a job starts from: the version that was live when it began, or else had the job's alias."""

from typing import NamedTuple

import nn_core
from neurond.v1.decisions_pb2 import Decision
from neurond.v1.service_pb2 import CreateNetworkRequest, TrainRequest
from neurond.v1.training_pb2 import Training
from neurond_server.common.errors import DamagedError
from neurond_server.models.artifact import Artifact
from neurond_server.store import Assignment, Store
from nn_core import Model
from nn_core.data.columns import Label

_NO_VALIDATION = (
    "Version {} was validated on a table of its own, which is not inherited, since a later export may hold "
    "its rows. To validate on it again, give --validation again."
)


class Start(NamedTuple):
    base: Artifact | None  # that version; or a plain network as it was defined
    earlier: Training | None  # the training to inherit settings from
    remarks: list[str]
    decision: Decision | None = None  # whose goal to inherit

    @property
    def positive(self) -> Label | None:
        """The class that constraints are for. A change in the classes' counts must not turn them round."""
        if self.base and self.earlier and (head := self.base.model.head).monotone and head.classes:
            return head.classes[head.constrained_class]
        return self.decision.positive if self.decision else None

    def model(self, request: TrainRequest) -> Model | None:
        """The weights to train on from. With none, an automatic network is fitted anew."""
        if self.base is None or self.base.model.initialiser is None:
            return self.base.model if self.base and request.warm_start else None
        if not request.fresh:
            return self.base.model
        given = request.settings.HasField("seed")
        return nn_core.reset(
            self.base.model, request.settings.seed if given else self.base.model.initialiser.seed
        )


def find_start(store: Store, assignment: Assignment) -> Start:
    """A damaged version stops only a training that needs its weights."""
    request, definition = assignment.request, assignment.network.definition
    if not assignment.base_version:
        return Start(Artifact.define(definition) if definition.layers else None, None, [])
    with store.read() as catalogue:
        version, blob = catalogue.networks.version(assignment.network, assignment.base_version)
    earlier = version.training if version.HasField("training") and not request.forget else None
    decision = version.decision if version.HasField("decision") and not request.forget else None
    dropped = earlier and version.lineage.validation_sha256 and not request.HasField("validation_inputs")
    remarks = [_NO_VALIDATION.format(version.number)] if dropped else []
    if request.forget and version.HasField("decision"):
        remarks.append(f"Forgot the goal of version {version.number}, so this one has no threshold.")
    try:
        return Start(Artifact.load(store.blobs.path(blob)), earlier, remarks, decision)
    except DamagedError as error:
        if request.warm_start or not (version.automatic or request.fresh or request.forget):
            way_on = "leave out --warm-start" if request.warm_start else "add --fresh"
            raise DamagedError(f"{error}. To train from new weights, {way_on}", error.subject) from None
        remarks.append(f"{error.subject} is damaged, so this training began from new weights.")
    if version.automatic:
        return Start(None, earlier, remarks, decision)
    layers = CreateNetworkRequest(layers=version.members[0])
    return Start(Artifact.define(definition if definition.layers else layers), earlier, remarks, decision)
