"""Uploaded rows. Each dataset belongs to the pattern of networks of the token that uploaded it."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sql

from neurond.v1.resources_pb2 import Dataset
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.patterns import EVERYTHING, NamePattern, pattern_of
from neurond_server.common.times import timestamp
from neurond_server.store.schema import blobs, datasets
from neurond_server.store.transaction import Row, Session
from nn_core.errors import quoted


class StoredDataset(NamedTuple):
    message: Dataset
    blob: str
    is_file: bool


def dataset_id(content: "hashlib._Hash", form: str, networks: NamePattern) -> str:
    """The same rows always get the same id under one pattern. `content` is the SHA-256 of their blob.

    Teams never share a dataset, so that none can tell what another has uploaded, or delete it.
    """
    whole = content.copy()
    whole.update(form.encode())
    team = "" if networks.is_everything else "-" + hashlib.sha256(networks.text.encode()).hexdigest()[:16]
    return whole.hexdigest()[:32] + team


def content_id(dataset_id: str) -> str:
    """The part of an id that is the same for the same rows, whoever uploaded them."""
    return dataset_id.partition("-")[0]


class Datasets:
    def __init__(self, session: Session) -> None:
        self._session = session

    def blob_of(self, dataset_id: str) -> str | None:
        row = self._session.one(datasets, id=dataset_id)
        return row.blob if row else None

    def checksum(self, dataset_id: str) -> str:
        """The SHA-256 of the bytes that were uploaded. Empty if the store has yet to record it."""
        row = self._session.one(blobs, name=self.blob_of(dataset_id) or "")
        return row.checksum if row else ""

    def add(
        self,
        dataset_id: str,
        blob: str,
        size: int,
        *,
        is_file: bool,
        replacing: str = "",
        networks: NamePattern = EVERYTHING,
    ) -> Dataset:
        """Rows that are stored already keep their blob, unless it is the damaged one in `replacing`."""
        self._session.delete(datasets, datasets.c.id == dataset_id, datasets.c.blob == replacing)
        if not self._session.one(datasets, id=dataset_id):
            self._session.insert(
                datasets, id=dataset_id, blob=blob, is_file=is_file, size=size, used=0, networks=networks.text
            )
        return self.use(dataset_id)

    def use(self, dataset_id: str) -> Dataset:
        """Mark a dataset as used now, which restarts the time for which it is kept."""
        self._session.update(datasets, datasets.c.id == dataset_id, used=self._session.now())
        return self.get(dataset_id).message

    def get(self, dataset_id: str, within: NamePattern = EVERYTHING) -> StoredDataset:
        if (row := self._session.one(datasets, id=dataset_id)) and within.covers(pattern_of(row.networks)):
            return StoredDataset(_message(row), row.blob, row.is_file)
        raise ServiceError(
            Reason.NOT_FOUND, f"there is no dataset {quoted(dataset_id)}; upload it again", "dataset"
        )

    def page(self, size: int, token: str, within: NamePattern) -> tuple[list[Dataset], str]:
        query = sql.select(datasets).where(self._session.covered(datasets.c.networks, within))
        rows, token = self._session.page(query, datasets.c.id, size, token)
        return [_message(row) for row in rows], token

    def delete(self, dataset_id: str, needed: Collection[str]) -> None:
        self.get(dataset_id)
        if dataset_id in needed:
            raise ServiceError(
                Reason.IN_USE, "a job still needs this dataset; wait for it, or cancel it", "id"
            )
        self._session.delete(datasets, datasets.c.id == dataset_id)

    def expire(self, seconds: float, needed: Collection[str]) -> None:
        self._session.delete(
            datasets, datasets.c.used < self._session.now() - seconds, datasets.c.id.not_in(needed)
        )


def _message(row: Row) -> Dataset:
    return Dataset(id=row.id, size_bytes=row.size, use_time=timestamp(row.used), networks=row.networks)
