"""Telling a catalogue from its copies, so that neither deletes a blob that the other needs.

A catalogue makes up a random stamp whenever it adds a blob, records it, and then leaves it in a note beside
the blobs. A catalogue that finds a stamp it never made is a copy: an older one put back, or a clone.
So is one that finds its own stamp left from another database. A copy leaves a claim, which lists every
blob that it knows, and goes on under a new name. No catalogue deletes a claimed blob.
"""

import uuid

from neurond_server.common.errors import DamagedError, log
from neurond_server.store import schema
from neurond_server.store.database import Database
from neurond_server.store.storage import Folder, Storage

_CLAIM = ".claim"
_STAMP_SECONDS = 3600  # for which a stamp may be on its way to the note, and so must stay on record


def lost_catalogue(folder: Folder, problem: str) -> DamagedError:
    return DamagedError(
        f"the catalogue {problem}, but {folder.folder} holds a store's files. Nothing has been deleted. "
        "Put their catalogue.sqlite back; or in a new NEUROND_HOME, `neurond restore` a backup or "
        "`neurond load` the model files from that folder"
    )


class Ownership:
    """One catalogue's stamps, and the claims that it and its copies have left."""

    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage

    def confirm(self) -> tuple[str, str]:
        """Leave a claim if this catalogue turns out to be a copy. Returns its name, and the stamp found."""
        with self._database.read() as session:
            (owner,) = session.column(schema.overall.c.owner)
        if (note := self._storage.read_note(owner)) is None:
            return owner, ""
        stamp, _, location = note.partition(" ")
        with self._database.read() as session:  # only now, since a stamp is on record before it is left
            if session.one(schema.stamps, stamp=stamp) and location == self._database.location(session):
                return owner, stamp
            known = session.known_blobs()
        self._claim(owner, known)
        return self.confirm()

    def stamp(self) -> None:
        owner, found = self.confirm()
        stamp, stamps = uuid.uuid4().hex, schema.stamps
        with self._database.write() as session:
            now, location = session.now(), self._database.location(session)
            session.delete(stamps, stamps.c.created < now - _STAMP_SECONDS, stamps.c.stamp != found)
            session.insert(stamps, stamp=stamp, created=now)
        self._storage.write_note(owner, f"{stamp} {location}")

    def claimed(self) -> set[str]:
        """The blobs that some copy of the catalogue may need."""
        self.confirm()
        claims = (self._storage.read_note(n) or "" for n in self._storage.note_names() if n.endswith(_CLAIM))
        return {name for claim in claims for name in claim.split()}

    def disown_copies(self) -> None:
        """Delete every claim. The user has confirmed that no other catalogue is in use."""
        owner, _ = self.confirm()
        for name in set(self._storage.note_names()) - {owner}:
            self._storage.write_note(name, None)

    def _claim(self, former: str, known: set[str]) -> None:
        storage, owner = self._storage, uuid.uuid4().hex
        if isinstance(storage, Folder) and (present := storage.sizes()) and known.isdisjoint(present):
            raise lost_catalogue(storage, "is another store's, or from before this one held anything")
        if known:
            storage.write_note(owner + _CLAIM, "\n".join(sorted(known)))
            log.warning(
                "this catalogue is an older copy or a clone of the one that last wrote here. Both keep "
                "their files; `neurond check` lists those that only the other knows"
            )
        with self._database.write() as session:
            session.update(schema.overall, schema.overall.c.owner == former, owner=owner)
