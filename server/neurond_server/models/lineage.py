"""Where a version came from: who asked for it, why, and with which file."""

from google.protobuf.message import Message

from neurond.v1.resources_pb2 import Lineage, Publication
from neurond_server.common.errors import log
from nn_core import InputError

_LONGEST = {"author": 200, "note": 1000, "file_name": 1000}


def lineage_of(request: Message, token_name: str) -> Lineage:
    """A field that this kind of request lacks is left empty."""
    texts = {name: getattr(request, name, "") for name in _LONGEST}
    for name, text in texts.items():
        if len(text) > _LONGEST[name]:
            raise InputError(f"must be at most {_LONGEST[name]:,} characters, not {len(text):,}", name)
    return Lineage(author=texts["author"], note=texts["note"], file=texts["file_name"], token_name=token_name)


def log_publication(publication: Publication) -> None:
    version = publication.version
    fields = {"network": version.network, "version": version.number, "origin": version.origin}
    fields |= {"alias": publication.alias, "token": version.lineage.token_name}
    log.info("published", extra={"fields": fields})
