"""Tokens, and which of them may call each RPC."""

import hmac
import secrets
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from google.protobuf.message import Message

from neurond.protocol.files import replacing
from neurond.v1.data_pb2 import Table
from neurond_server.common.errors import Reason, ServiceError
from nn_core.errors import InputError

# These need no token: they say no more than a health check does, and probes carry none.
PUBLIC_METHODS = {"ServerLive", "ServerReady"}
UNARY_PREDICTIONS = {"Predict", "Classify", "ModelInfer"}
# All that the predict-only token may call. Every other RPC needs the admin token.
PREDICT_METHODS = {
    *PUBLIC_METHODS,
    *UNARY_PREDICTIONS,
    "PredictStream",
    "ModelReady",
    "ModelMetadata",
    "ServerMetadata",
    "ServerReflectionInfo",
}


class Caller(StrEnum):
    """Who is calling, as their token shows."""

    ADMIN = "admin"
    PREDICT = "predict"
    ANONYMOUS = "anonymous"


class Tokens(NamedTuple):
    admin: str
    predict: str

    def identify(self, authorization: str) -> Caller:
        """The caller that an authorization header stands for. Raises unless it holds one of the tokens."""
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode() if scheme.lower() == "bearer" else b""
        if given and hmac.compare_digest(given, self.admin.encode()):
            return Caller.ADMIN
        if given and hmac.compare_digest(given, self.predict.encode()):
            return Caller.PREDICT
        problem = "the token is wrong" if authorization else "this server needs a token"
        remedy = (
            "set NEUROND_TOKEN, or the authorization header, to what `neurond token` prints where the "
            "server runs. There, its owner need only set NEUROND_HOME to the server's --home"
        )
        raise ServiceError(Reason.NO_TOKEN, f"{problem}; {remedy}")


def check_method(caller: Caller, method: str) -> None:
    """Raise unless the caller may call this RPC."""
    if method not in PREDICT_METHODS and caller is not Caller.ADMIN:
        raise ServiceError(Reason.NOT_ALLOWED, "this token only predicts; use the admin token")


def check_request(caller: Caller, request: Message) -> None:
    """Raise unless the caller may use all that a request names.

    Only the admin may name a stored dataset, since kept columns, errors and even answers reveal its rows.
    """
    if caller is Caller.ADMIN:
        return
    for field in _table_fields(request.DESCRIPTOR):
        if getattr(request, field).dataset:
            problem = "this token cannot read stored datasets; send the rows, or use the admin token"
            raise ServiceError(Reason.NOT_ALLOWED, f"{field}: {problem}", field)


@cache
def _table_fields(message_type: Any) -> list[str]:
    return [field.name for field in message_type.fields if field.message_type == Table.DESCRIPTOR]


def kept_token(home: Path, role: str) -> str:
    """The store's own token for a role, made when it is first asked for."""
    path = home / f"{role}.token"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / "secrets.lock"):
            if not (path.exists() and path.read_bytes().strip()):
                with replacing(path, 0o600) as file:
                    file.write(secrets.token_hex(24).encode())
        return path.read_text().strip()
    except OSError as error:
        raise InputError(f"cannot keep a token in {path}: {error.strerror}", "home") from None
