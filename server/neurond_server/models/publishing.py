"""Adding a version, and deciding whether callers should get it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from neurond.protocol.keys import fold
from neurond.v1.resources_pb2 import Publication, Version
from neurond.v1.training_pb2 import Training
from neurond_server.models.artifact import Artifact
from neurond_server.store import Catalogue, NetworkRecord, Store
from nn_core import Model
from nn_core.data.columns import UNNAMED, Kind
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import listed
from nn_core.networks.architecture import Architecture

_RESCALED = 10  # a column is on another scale if its typical value and its spread both change by this factor


@dataclass
class Draft:
    """A stored model file, and an open transaction that can make it a version."""

    catalogue: Catalogue
    _version: Version
    _blob: str

    def publish(self, network: NetworkRecord, *, hold: str = "", interim: bool = False) -> Publication:
        """Add the version, and make it live unless that could hurt callers.

        `network` is as it stood when the work began. `hold` is a further reason not to go live.
        """
        networks = self.catalogue.networks
        reasons = [hold]
        if networks.still_there(network).live_moves != network.live_moves:
            reasons.append("someone moved live in the meantime")
        if live := networks.live(network):
            reasons += _objections(live.message, self._version)
        hold = "; ".join(filter(None, reasons))
        version = networks.add_version(network, self._version, self._blob, live=not hold, interim=interim)
        advice = f"{hold}. To serve it anyway: neurond promote {network.name}@{version.number}"
        return Publication(version=version, live=not hold, held_back=advice if hold else "")


@contextmanager
def drafting(store: Store, artifact: Artifact, network: str, origin: str) -> Iterator[Draft]:
    """Store a model file and open a transaction. The file is deleted unless the draft is published."""
    version, data = artifact.describe(origin), artifact.dump()
    version.size_bytes = len(data)
    blob = store.blobs.put([data], f"model-{network}")
    with store.write(adopting=blob) as catalogue:
        yield Draft(catalogue, version, blob)


def rescaling(live: Model, new: Model) -> str:
    """A reason not to go live, if some columns seem to be in other units than before; otherwise empty."""
    before = _magnitudes(live)
    changed = [
        name
        for name, now in _magnitudes(new).items()
        if name in before and min(*now, *before[name]) > 0
        if (ratios := np.divide(now, before[name])).min() >= _RESCALED or ratios.max() <= 1 / _RESCALED
    ]
    return f"the numbers in {listed(changed)} are on another scale than before" if changed else ""


def _magnitudes(model: Model) -> dict[str, tuple[float, float]]:
    """The size of each column's typical value, and of its spread. A plain network knows neither."""
    found = dict(
        zip(model.head.outputs, zip(model.head.centres, model.head.spreads, strict=True), strict=False)
    )
    if scaling := model.encoder.scaling:
        numbers = {feature.name for feature in model.encoder.features if feature.has_unit}
        columns = zip(model.encoder.owners(), scaling.centres, scaling.factors, strict=False)
        found |= {
            name: (centre, 1 / factor) for name, centre, factor in columns if factor and name in numbers
        }
    return {name: (abs(centre), spread) for name, (centre, spread) in found.items()}


def _objections(live: Version, new: Version) -> Iterator[str]:
    """How serving `new` in place of `live` could hurt callers."""
    yield _input_objection(live, new)
    yield _output_objection(live, new)
    if (
        new.training.HasField("scores")
        and _beats_guessing(live.training)
        and not _beats_guessing(new.training)
    ):
        yield "it does no better than a constant guess"


def _output_objection(live: Version, new: Version) -> str:
    if live.task and new.task != live.task:
        return f"it changes the task from {live.task} to {new.task or 'none'}"
    had, has = _output_count(live), new.outputs
    if had != has and not live.classes:
        return f"it changes the number of outputs from {had} to {has}"
    classes = Vocabulary(new.classes)
    if dropped := [label for label in live.classes if classes.find(label) < 0]:
        return f"it drops the class {listed(dropped)}"
    was, now = ([c.name for c in each.columns if c.role == "target" and c.name] for each in (live, new))
    if was and now and set(map(fold, was)) != set(map(fold, now)):
        return f"it predicts {listed(now)} in place of {listed(was)}"
    return ""


def _output_count(version: Version) -> int:
    """Versions stored before `outputs` was recorded have it only in their first member's layers."""
    return version.outputs or Architecture.parse(version.members[0]).outputs


def _input_objection(live: Version, new: Version) -> str:
    had, needs = ({fold(c.name): c for c in each.columns if c.role == "input"} for each in (live, new))
    # A plain network that was created or loaded has no names until its first table gives it some. But one
    # that learned from a bare matrix has callers, who may send it a vector under any name.
    awaits_names = UNNAMED in had and not live.automatic and live.origin not in ("train", "learn")
    if awaits_names and had[UNNAMED].width == sum(column.width for column in needs.values()):
        return ""
    if extra := [column.name for name, column in needs.items() if name not in had]:
        wanted = f"the column {listed(extra)}" if any(extra) else "a bare matrix"
        return f"it needs {wanted}, which the live version does not"
    for name, column in needs.items():
        old = had[name]
        if column.width != old.width or not Kind(column.kind).accepts(old.kind):
            where = listed([column.name]) if name else "each row"
            return f"it needs other values in {where} than the live version does"
    return ""


def _beats_guessing(training: Training) -> bool:
    scores, guess = training.scores, training.baseline
    loss, guess_loss = scores.log_loss + scores.rmse, guess.log_loss + guess.rmse  # one of each is unset
    # Keeping the best epoch makes held-out scores a little optimistic, and more so on few rows.
    margin = min(0.2, 0.005 + 4 / max(scores.rows, 1)) if training.held_out else 0.005
    # A plain network's outputs need not be probabilities, so its accuracy counts as well.
    return loss < (1 - margin) * guess_loss or scores.accuracy > guess.accuracy + 2 * margin
