"""What a blob belongs to: a version, a dataset, a checkpoint or a log, and what to do if it is damaged."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import safetensors

import nn_core
from neurond_server.common.errors import DamagedError
from neurond_server.common.patterns import EVERYTHING
from neurond_server.store import schema
from neurond_server.store.datasets import content_id, dataset_id
from neurond_server.store.transaction import Session


class Holder(NamedTuple):
    subject: str  # such as "churn@3"
    remedy: str
    vouches_for: Callable[[Path], bool]  # whether a file is whole, going only by its row and its own format

    def damaged(self, blob: str, problem: str) -> DamagedError:
        return DamagedError(
            f"{self.subject} is damaged: its file {blob} {problem}. {self.remedy}", self.subject
        )


def holder_of(session: Session, blob: str) -> Holder | None:
    if version := session.one(schema.versions, blob=blob):
        network = session.all(schema.networks.select().filter_by(id=version.network_id))[0].name
        remedy = (
            f"Copy that file back from a backup; or promote, load or train another version of {network}, "
            f"and then `neurond rm {network}@{version.number}`"
        )
        return Holder(f"{network}@{version.number}", remedy, _is_model)
    if dataset := session.one(schema.datasets, blob=blob):
        remedy = "Upload or train on the same rows again, which repairs it"
        return Holder(
            f"dataset {dataset.id}", remedy, lambda path: content_id(dataset.id) in _possible_ids(path)
        )
    if checkpoint := session.one(schema.checkpoints, blob=blob):
        remedy = "If the job is interrupted before its next checkpoint, it will start again"
        return Holder(f"a checkpoint of job {checkpoint.job_id}", remedy, _is_safetensors)
    if segment := session.one(schema.log_segments, blob=blob):
        logs = schema.networks.join(schema.prediction_logs)
        query = (
            schema.networks.select().select_from(logs).where(schema.prediction_logs.c.id == segment.log_id)
        )
        remedy = f"Its {segment.entries:,} {segment.kind} are left out, unless it is put back from a backup"
        return Holder(f"the log of {session.all(query)[0].name}", remedy, lambda _: False)
    return None


def _is_model(path: Path) -> bool:
    try:
        return bool(nn_core.load(path))  # a model file holds a checksum of its own
    except nn_core.ModelFileError:
        return False


def _possible_ids(path: Path) -> list[str]:
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256")
    return [dataset_id(content, form, EVERYTHING) for form in ("file", "rows", "columns")]


def _is_safetensors(path: Path) -> bool:
    try:
        return bool(safetensors.deserialize(path.read_bytes()))
    except safetensors.SafetensorError:
        return False
