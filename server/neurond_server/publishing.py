"""Adding a version, and deciding whether callers should get it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from neurond.v1.resources_pb2 import Publication, Version
from neurond.v1.training_pb2 import Training
from neurond_server.artifact import Artifact
from neurond_server.store import Catalogue, NetworkRecord, Store
from neurond_server.tables.schema import fold
from nn_core.architecture import Architecture
from nn_core.columns import UNNAMED
from nn_core.errors import listed
from nn_core.vocabulary import Vocabulary

# Kinds that take whatever callers send for another.
_ACCEPTS = {("category", "number"), ("category", "boolean"), ("number", "boolean")}


@dataclass
class Draft:
    """A model file that is safely on disk, in a transaction that can make it a version."""

    catalogue: Catalogue
    _version: Version
    _blob: str

    def publish(self, network: NetworkRecord, *, hold: str = "", interim: bool = False) -> Publication:
        """`network` is as it stood when the work began. `hold` is a reason not to go live."""
        networks = self.catalogue.networks
        if networks.still_there(network).live_moves != network.live_moves:
            hold = hold or "someone moved live in the meantime"
        if live := networks.live(network):
            hold = hold or objection(live.message, self._version)
        version = networks.add_version(network, self._version, self._blob, live=not hold, interim=interim)
        advice = f"{hold}. To serve it anyway: neurond promote {network.name}@{version.number}"
        return Publication(version=version, live=not hold, held_back=advice if hold else "")


@contextmanager
def drafting(store: Store, artifact: Artifact, origin: str) -> Iterator[Draft]:
    version, data = artifact.describe(origin), artifact.dump()
    version.size_bytes = len(data)
    blob = store.blobs.put([data])
    with store.write(adopting=blob) as catalogue:
        yield Draft(catalogue, version, blob)


def objection(live: Version, new: Version) -> str:
    """How serving `new` in place of `live` could hurt callers; empty if it could not."""
    if trouble := _input_trouble(live, new):
        return trouble
    if live.task and new.task != live.task:
        return f"it changes the task from {live.task} to {new.task or 'none'}"
    had, has = (Architecture.parse(each.members[0]).outputs for each in (live, new))
    if had != has and not live.classes:
        return f"it changes the number of outputs from {had} to {has}"
    classes = Vocabulary(new.classes)
    if dropped := [label for label in live.classes if classes.find(label) < 0]:
        return f"it drops the class {listed(dropped)}"
    if (
        new.training.HasField("scores")
        and _beats_guessing(live.training)
        and not _beats_guessing(new.training)
    ):
        return "it does no better than a constant guess"
    return ""


def _input_trouble(live: Version, new: Version) -> str:
    had, needs = ({fold(c.name): c for c in each.columns if c.role == "input"} for each in (live, new))
    if UNNAMED in had and had[UNNAMED].width == sum(column.width for column in needs.values()):
        return ""  # callers send values by position, and can go on doing so
    if extra := [column.name for name, column in needs.items() if name not in had]:
        wanted = f"the column {listed(extra)}" if any(extra) else "a bare matrix"
        return f"it needs {wanted}, which the live version does not"
    for name, column in needs.items():
        old = had[name]
        if column.width != old.width or (column.kind != old.kind and (column.kind, old.kind) not in _ACCEPTS):
            where = listed([column.name]) if name else "each row"
            return f"it needs other values in {where} than the live version does"
    return ""


def _beats_guessing(training: Training) -> bool:
    scores, guess = training.scores, training.baseline
    loss, guess_loss = scores.log_loss + scores.rmse, guess.log_loss + guess.rmse  # one of each is unset
    # Keeping the best epoch flatters even noise a little, and the more so on few rows.
    margin = min(0.2, 0.005 + 4 / max(scores.rows, 1)) if training.held_out else 0.005
    # A plain network's outputs need not be probabilities, so its accuracy counts as well.
    return loss < (1 - margin) * guess_loss or scores.accuracy > guess.accuracy + 2 * margin
