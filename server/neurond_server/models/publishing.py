"""Adding a version, and moving an alias to it unless it is held back."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

from neurond.results.decisions import rule_text
from neurond.v1.resources_pb2 import Comparison, Lineage, Publication, Version
from neurond.v1.service_pb2 import LoadRequest, TrainRequest
from neurond.v1.thresholds_pb2 import SetThresholdRequest
from neurond_server.common.errors import DamagedError, GoneError
from neurond_server.common.names import LIVE, check_alias
from neurond_server.models.artifact import Artifact
from neurond_server.models.compatibility import objections
from neurond_server.models.gate import Trial, reasons_to_hold
from neurond_server.models.gate.records import fell_to_guessing, threshold_objections
from neurond_server.models.scores import comparison_message
from neurond_server.store import Catalogue, NetworkRecord, Store, StoredVersion
from neurond_server.store.history import Cause
from nn_core import InputError, Task

_EARLIER_VERSIONS = 100  # that are searched for a column which the live one lacks


class Promotion(NamedTuple):
    """What a request asks to be done with its new version."""

    alias: str = LIVE
    promote: bool | None = None  # True skips the gate, and False moves no alias

    @classmethod
    def of(cls, request: TrainRequest | LoadRequest | SetThresholdRequest) -> Self:
        promote = request.promote if request.HasField("promote") else None
        if request.alias and promote is False:
            raise InputError("cannot go with --no-promote, which moves no alias; choose one", "alias")
        return cls(check_alias(request.alias), promote)

    def incumbent(self, catalogue: Catalogue, network: NetworkRecord) -> StoredVersion | None:
        """The version that the new one is compared with."""
        return catalogue.networks.first_of(network, self.alias, LIVE)


class Verdict(NamedTuple):
    """What the gate found."""

    incumbent: int  # the version that it compared with, or 0 if there was none
    reasons: Sequence[str] = ()  # to hold the new one back
    comparison: Comparison | None = None


class Incumbent(NamedTuple):
    """The version that a new one is compared with. Its number is 0 if there is none."""

    version: Version
    artifact: Artifact | None  # absent if its file is damaged, or the gate is skipped

    @classmethod
    def load(cls, store: Store, stored: StoredVersion | None, promotion: Promotion) -> Self:
        if stored and not promotion.promote:
            with suppress(DamagedError, GoneError):
                return cls(stored.message, Artifact.load(store.blobs.path(stored.blob)))
        return cls(stored.message if stored else Version(), None)

    def judge(self, new: Artifact, trial: Trial) -> Verdict:
        number, comparison = self.version.number, None
        if trial.paired:
            metric = "mae" if new.model.head.task is Task.REGRESSION else "log_loss"
            comparison = comparison_message(trial.paired.losses, metric, number)
        name = f"{self.version.network}@{number}"
        return Verdict(
            number, reasons_to_hold(self.artifact, new, name, trial) if self.artifact else (), comparison
        )


_BY_DEFAULT = Promotion()


@dataclass
class Draft:
    """A stored model file, and an open transaction that can make it a version."""

    catalogue: Catalogue
    _version: Version
    _blob: str
    publication: Publication | None = None  # once it is published

    def publish(
        self,
        network: NetworkRecord,
        promotion: Promotion = _BY_DEFAULT,
        verdict: Verdict | None = None,
        *,
        cancelled: bool = False,
        interim: bool = False,
    ) -> Publication:
        """Add the version, and move the alias unless that could hurt callers.

        `network` is as it stood when the work began.
        """
        networks, version, alias = self.catalogue.networks, self._version, promotion.alias
        live_moved = networks.still_there(network).live_moves != network.live_moves
        incumbent = promotion.incumbent(self.catalogue, network)
        replaced = verdict is not None and verdict.incumbent != (incumbent.message.number if incumbent else 0)
        reasons = ["its job was cancelled"] if cancelled else []
        if replaced or (live_moved and alias == LIVE):
            reasons.append(f"someone moved {alias} in the meantime")
        if incumbent and not promotion.promote:
            reasons += [
                *self._objections(network, alias, incumbent.message),
                *(verdict.reasons if verdict else ()),
            ]
        if verdict and verdict.comparison:
            version.comparison.CopyFrom(verdict.comparison)
        if promotion.promote is not False:
            version.held_back = "; ".join(reasons)
        elif reasons:
            version.training.remarks.append(f"It would have been held back: {'; '.join(reasons)}.")
        moved = "" if reasons or promotion.promote is False else alias
        cause = self._cause(promotion, incumbent)
        added = networks.add_version(network, version, self._blob, moved, cause, interim=interim)
        publication = Publication(version=added, live=moved == LIVE, alias=moved)
        if added.held_back:
            command = f"neurond promote {network.name}@{added.number}"
            command += "" if alias == LIVE else f" --alias {alias}"
            publication.held_back = f"{added.held_back}. To serve it anyway: {command}"
        self.publication = publication
        return publication

    def _objections(self, network: NetworkRecord, alias: str, incumbent: Version) -> Iterator[str]:
        networks = self.catalogue.networks

        def earlier() -> Iterator[Version]:
            for number in networks.rollback_path(network, alias, _EARLIER_VERSIONS):
                yield networks.version(network, number).message

        yield from objections(incumbent, self._version, earlier)
        if fell_to_guessing(incumbent, self._version):
            yield "it does no better than a constant guess"
        yield from threshold_objections(incumbent, self._version)

    def _cause(self, promotion: Promotion, incumbent: StoredVersion | None) -> Cause:
        version, lineage = self._version, self._version.lineage
        rule = rule_text(version.decision) if version.HasField("decision") else ""
        if lineage.parent:
            why = f"version {lineage.parent} with {'a' if rule else 'no'} threshold"
        elif promotion.promote:
            why = "skipped the gate"
        else:
            why = (
                f"passed the gate against version {incumbent.message.number}"
                if incumbent
                else "the first version"
            )
        reason = "; ".join(filter(None, [why, rule, lineage.note]))
        return Cause(version.origin, lineage.author, reason, lineage.token_name)


@contextmanager
def drafting(
    store: Store, artifact: Artifact, network: str, origin: str, lineage: Lineage | None = None
) -> Iterator[Draft]:
    """Store a model file and open a transaction. The file is deleted unless the draft is published."""
    version, data = artifact.describe(origin), artifact.dump()
    version.size_bytes = len(data)
    version.lineage.MergeFrom(lineage or Lineage())
    version.lineage.release, version.lineage.rows = _release(), version.training.rows
    blob = store.blobs.put([data], f"model-{network}")
    with store.write(adopting=blob) as catalogue:
        yield Draft(catalogue, version, blob)


@cache
def _release() -> str:
    return importlib.metadata.version("neurond")
