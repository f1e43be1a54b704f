"""Networks, their versions and their aliases."""

import uuid
from collections.abc import Collection, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import sqlalchemy as sql

from neurond.v1.resources_pb2 import JOB_STATE_QUEUED, JOB_STATE_RUNNING, Network, Version
from neurond.v1.service_pb2 import CreateNetworkRequest
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.names import LIVE, Reference, check_name
from neurond_server.common.patterns import EVERYTHING, NamePattern
from neurond_server.common.times import timestamp
from neurond_server.store.aliases import POINTS_AT, is_on_top
from neurond_server.store.history import Cause, History
from neurond_server.store.prediction_logs import PredictionLogs
from neurond_server.store.schema import alias_moves, jobs, networks, overall, versions
from neurond_server.store.transaction import Row, Session, matching

_INTERIM_KEPT = 3
_ROLLBACKS_KEPT = 3  # for each alias, by pruning


class NetworkRecord(NamedTuple):
    id: str
    name: str
    definition: CreateNetworkRequest
    live_moves: int
    created: float


class StoredVersion(NamedTuple):
    message: Version
    blob: str


class Networks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.history = History(session)
        self.logs = PredictionLogs(session)

    def change_count(self) -> int:
        return int(self._session.all(sql.select(overall.c.changes))[0][0])

    def only_change_since(self, count: int) -> str:
        """The name of the network that has changed since this `change_count`, or "" if more may have."""
        return "".join(self._session.column(overall.c.changed_network, overall.c.changes == count + 1))

    def create(self, definition: CreateNetworkRequest, *, implicit: bool = False) -> NetworkRecord:
        if self.find(definition.name):
            message = f"there is already a network {definition.name!r}; choose another name, or delete it"
            raise ServiceError(Reason.ALREADY_EXISTS, message, "name")
        self._session.insert(
            networks,
            id=uuid.uuid4().hex,
            name=definition.name,
            definition=definition.SerializeToString(),
            implicit=implicit,
            last_version=0,
            live_moves=0,
            created=self._session.now(),
        )
        return self.get(definition.name)

    def find(self, name: str) -> NetworkRecord | None:
        row = self._session.one(networks, name=check_name(name))
        return _record(row) if row else None

    def get(self, name: str) -> NetworkRecord:
        if network := self.find(name):
            return network
        raise ServiceError(
            Reason.NOT_FOUND, f"there is no network {name!r}; `neurond ls` lists them", "network"
        )

    def get_or_create(self, name: str) -> NetworkRecord:
        return self.find(name) or self.create(CreateNetworkRequest(name=name), implicit=True)

    def still_there(self, network: NetworkRecord) -> NetworkRecord:
        """The network's current record. Raises if it was deleted, even if another now has its name."""
        if row := self._session.one(networks, id=network.id):
            return _record(row)
        raise ServiceError(Reason.NOT_FOUND, f"the network {network.name!r} has been deleted", "network")

    def describe(self, network: NetworkRecord) -> Network:
        return self._described([network])[0]

    def names(self) -> set[str]:
        return set(self._session.column(networks.c.name))

    def page(self, size: int, token: str, within: NamePattern = EVERYTHING) -> tuple[list[Network], str]:
        query = sql.select(networks).where(matching(networks.c.name, within))
        rows, token = self._session.page(query, networks.c.name, size, token)
        return self._described(list(map(_record, rows))), token

    def delete(self, network: NetworkRecord) -> None:
        self._session.delete(versions, versions.c.network_id == network.id)
        self._session.delete(networks, networks.c.id == network.id)
        self._session.count_change(network.name)

    def forget_if_unused(self, network_id: str) -> None:
        """Remove a network that Train created and never filled, so that a typo leaves nothing behind."""
        self._session.delete(
            networks, networks.c.id == network_id, networks.c.implicit, networks.c.last_version == 0
        )

    def resolve(self, text: str) -> StoredVersion:
        name, version = Reference.parse(text)
        return self.version(self.get(name), version)

    def references_to(self, blobs: Collection[str]) -> dict[Reference, str]:
        """Each number and alias that now leads to one of these model files, with that file."""
        found = sql.select(networks.c.name, versions.c.blob).join(versions).where(versions.c.blob.in_(blobs))
        owners = sql.select(versions.c.network_id).where(versions.c.blob.in_(blobs)).correlate(None)
        aliased = found.join(alias_moves, POINTS_AT).where(is_on_top(owners))
        queries = found.add_columns(versions.c.number), aliased.add_columns(alias_moves.c.alias)
        rows = (row for query in queries for row in self._session.all(query))
        return {Reference(name, version): blob for name, blob, version in rows}

    def live(self, network: NetworkRecord) -> StoredVersion | None:
        return self.first_of(network, LIVE)

    def first_of(self, network: NetworkRecord, *aliases: str) -> StoredVersion | None:
        """The version of the first of these aliases that exists."""
        number = next(filter(None, map(self.aliases(network).get, aliases)), 0)
        return self.version(network, number) if number else None

    def version(self, network: NetworkRecord, version: int | str) -> StoredVersion:
        aliases, name = self.aliases(network), network.name
        number = aliases.get(version, 0) if isinstance(version, str) else version
        if row := self._session.one(versions, network_id=network.id, number=number):
            return _stored(row, aliases)
        if version == LIVE:
            remedy = f"train it, or promote one of those that `neurond ls {name}` lists"
            raise ServiceError(Reason.NOT_READY, f"{name!r} has no live version; {remedy}", "network")
        raise ServiceError(
            Reason.NOT_FOUND,
            f"there is no {name}@{version}; `neurond ls {name}` lists its versions",
            "network",
        )

    def version_page(self, network: NetworkRecord, size: int, token: str) -> tuple[list[Version], str]:
        query = sql.select(versions).filter_by(network_id=network.id)
        rows, token = self._session.page(query, versions.c.number, size, token, descending=True)
        aliases = self.aliases(network)
        return [brief(_stored(row, aliases).message) for row in rows], token

    def version_numbers(self, network: NetworkRecord, *conditions: sql.ColumnElement[bool]) -> list[int]:
        query = sql.select(versions.c.number).filter_by(network_id=network.id).where(*conditions)
        return [row.number for row in self._session.all(query.order_by(versions.c.number))]

    def add_version(
        self, network: NetworkRecord, message: Version, blob: str, alias: str, cause: Cause, *, interim: bool
    ) -> Version:
        """Add a version, and move `alias` to it unless that is empty."""
        self._session.update(networks, networks.c.id == network.id, last_version=networks.c.last_version + 1)
        number = self._session.all(sql.select(networks.c.last_version).filter_by(id=network.id))[0][0]
        stamped = Version(network=network.name, number=number, create_time=timestamp(self._session.now()))
        stamped.MergeFrom(message)
        if stamped.HasField("comparison"):
            stamped.comparison.second = number
        keys = {"network_id": network.id, "number": number}
        self._session.insert(
            versions, **keys, blob=blob, message=stamped.SerializeToString(), interim=interim, spared=False
        )
        if alias:
            self.move_alias(network, alias, number, cause, spare=not interim)
        if interim:
            passing = self.version_numbers(network, versions.c.interim, ~versions.c.spared)
            self.history.forget(network.id, self._delete_versions(network, passing[:-_INTERIM_KEPT]))
        return self.version(network, number).message

    def delete_version(self, network: NetworkRecord, number: int) -> None:
        if aliases := self.version(network, number).message.aliases:
            message = (
                f"{network.name}@{number} is {' and '.join(aliases)}; point that at another version first"
            )
            raise ServiceError(Reason.IN_USE, message, "version")
        if job := self._bases(network).get(number):
            message = f"job {job} began from {network.name}@{number}; wait for it, or cancel it"
            raise ServiceError(Reason.IN_USE, message, "version")
        self._delete_versions(network, [number])

    def prune(self, network: NetworkRecord, keep: int) -> list[int]:
        paths = (self.rollback_path(network, alias, _ROLLBACKS_KEPT) for alias in self.aliases(network))
        older = self.version_numbers(network)[::-1][keep:]
        return self._delete_versions(network, list(set(older).difference(*paths)))

    def aliases(self, network: NetworkRecord) -> dict[str, int]:
        return {row.alias: row.version for row in self._session.all(_top_moves([network.id]))}

    def move_alias(
        self, network: NetworkRecord, alias: str, number: int, cause: Cause, *, spare: bool = True
    ) -> None:
        if spare:
            self._session.update(
                versions, versions.c.network_id == network.id, versions.c.number == number, spared=True
            )
        if (previous := self.aliases(network).get(alias, 0)) == number:
            return
        keys = {"network_id": network.id, "alias": alias}
        last = self._session.all(sql.select(sql.func.max(alias_moves.c.move)).filter_by(**keys))[0][0] or 0
        self._session.insert(
            alias_moves, **keys, move=last + 1, version=number, undone=False, created=self._session.now()
        )
        self._moved(network, alias, previous, cause)

    def rollback_path(self, network: NetworkRecord, alias: str, most: int) -> list[int]:
        """The versions that one rollback after another would point the alias at."""
        query = sql.select(alias_moves.c.version).where(*self._moves_of(network, alias))
        stack = (row.version for row in self._session.all(query.order_by(alias_moves.c.move.desc())))
        return [number for number, _ in islice(groupby(stack), 1, most + 1)]

    def before(self, network: NetworkRecord, alias: str) -> StoredVersion:
        """The version that a rollback would point the alias at."""
        return self.version(network, self._earlier_move(network, alias).version)

    def roll_back(self, network: NetworkRecord, alias: str, cause: Cause) -> None:
        previous = self.version(network, alias).message.number
        later = alias_moves.c.move > self._earlier_move(network, alias).move
        self._session.update(alias_moves, *self._moves_of(network, alias), later, undone=True)
        self._moved(network, alias, previous, cause)

    def delete_alias(self, network: NetworkRecord, alias: str, cause: Cause) -> None:
        previous = self.version(network, alias).message.number
        self._session.update(alias_moves, *self._moves_of(network, alias), undone=True)
        self._moved(network, alias, previous, cause)

    def _described(self, records: Sequence[NetworkRecord]) -> list[Network]:
        """However many they are, it takes a few queries."""
        ids, found = [each.id for each in records], {}
        counting: Any = sql.select(versions.c.network_id, sql.func.count()).group_by(versions.c.network_id)
        counts = self._session.pairs(counting.where(versions.c.network_id.in_(ids)))
        live = _top_moves(ids).where(alias_moves.c.alias == LIVE).join_from(alias_moves, versions, POINTS_AT)
        messages = self._session.pairs(live.with_only_columns(versions.c.network_id, versions.c.message))
        logged = self.logs.network_ids()
        for each in records:
            found[each.id] = Network(
                name=each.name,
                layers=_layers(each, messages.get(each.id)),
                version_count=counts.get(each.id, 0),
                create_time=timestamp(each.created),
                log=self.logs.describe(each.id) if each.id in logged else None,
            )
        for network_id, alias, number in self._session.all(_top_moves(ids)):
            found[network_id].aliases[alias] = number
        return list(found.values())

    def _earlier_move(self, network: NetworkRecord, alias: str) -> Row:
        elsewhere = alias_moves.c.version != self.version(network, alias).message.number
        query = sql.select(alias_moves).where(*self._moves_of(network, alias), elsewhere)
        if moves := self._session.all(query.order_by(alias_moves.c.move.desc()).limit(1)):
            return moves[0]
        message = f"{network.name}@{alias} has no earlier version to go back to"
        raise ServiceError(Reason.NOT_READY, message, "alias")

    def _bases(self, network: NetworkRecord) -> dict[int, str]:
        """The versions that unfinished jobs began from, each with such a job's id."""
        unfinished = jobs.c.network_id == network.id, jobs.c.state.in_([JOB_STATE_QUEUED, JOB_STATE_RUNNING])
        return self._session.pairs(sql.select(jobs.c.base_version, jobs.c.id).where(*unfinished))

    def _moves_of(self, network: NetworkRecord, alias: str) -> tuple[sql.ColumnElement[bool], ...]:
        return alias_moves.c.network_id == network.id, alias_moves.c.alias == alias, ~alias_moves.c.undone

    def _delete_versions(self, network: NetworkRecord, numbers: Sequence[int]) -> list[int]:
        doomed = sorted(set(numbers) - set(self.aliases(network).values()) - self._bases(network).keys())
        self._session.delete(versions, versions.c.network_id == network.id, versions.c.number.in_(doomed))
        self._session.delete(
            alias_moves, alias_moves.c.network_id == network.id, alias_moves.c.version.in_(doomed)
        )
        self._session.count_change(network.name)
        return doomed

    def _moved(self, network: NetworkRecord, alias: str, previous: int, cause: Cause) -> None:
        self.history.add(network.id, alias, previous, self.aliases(network).get(alias, 0), cause)
        if alias == LIVE:
            self._session.update(networks, networks.c.id == network.id, live_moves=networks.c.live_moves + 1)
        self._session.count_change(network.name)


def brief(version: Version) -> Version:
    """Drop what grows with the data, so that a page of versions fits one message."""
    del version.columns[:], version.classes[:]
    if version.HasField("training"):
        del version.training.scores.classes[:], version.training.baseline.classes[:]
        del version.training.scores.labels[:], version.training.baseline.labels[:]
        version.training.scores.ClearField("diagnostics")
    return version


def _top_moves(network_ids: Collection[str]) -> sql.Select[Any]:
    """Each alias of these networks, with the version that it points at."""
    moves = alias_moves.c
    query = sql.select(moves.network_id, moves.alias, moves.version)
    return query.where(is_on_top(network_ids)).order_by(moves.alias)


def _layers(network: NetworkRecord, live_message: bytes | None) -> str:
    """Empty for an automatic network."""
    if live_message:
        live = Version.FromString(live_message)
        return "" if live.automatic else live.members[0]
    if not network.definition.layers:
        return ""
    from nn_core.networks.architecture import Architecture  # slow to import

    return str(Architecture.parse(network.definition.layers))


def _record(row: Row) -> NetworkRecord:
    return NetworkRecord(
        row.id, row.name, CreateNetworkRequest.FromString(row.definition), row.live_moves, row.created
    )


def _stored(row: Row, aliases: dict[str, int]) -> StoredVersion:
    message = Version.FromString(row.message)
    message.aliases.extend(alias for alias, number in aliases.items() if number == row.number)
    return StoredVersion(message, row.blob)
