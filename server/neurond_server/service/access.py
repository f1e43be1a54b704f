"""Tokens: the server's own two, the named ones in its store, and the caller that each stands for."""

import hashlib
import hmac
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from neurond.protocol.files import replacing
from neurond.v1.tokens_pb2 import Token
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.patterns import EVERYTHING, NamePattern, pattern_of
from neurond_server.service.permissions import TOKEN_ROLES, Role
from neurond_server.store import Store
from neurond_server.store.passes import Pass
from nn_core.errors import InputError

_PREFIX = "neurond_"  # of the secret of a named token or a console's session
_STALE_SECONDS = 2  # since the last reading of the store, which a server repeats five times a second


class OwnTokens(NamedTuple):
    """The secrets of the server's own tokens. Each field is also its token's name and role."""

    admin: str
    predict: str


@dataclass(eq=False, slots=True)
class Caller:
    """The holder of a token. All its calls share one of these, so they all see it revoked."""

    name: str  # the token's, or empty if none was asked for
    role: Role
    networks: NamePattern = EVERYTHING
    revoked: bool = False
    is_session: bool = False  # of the console
    sessions: "Caller | None" = None  # the one caller that all its token's sessions share

    def in_console(self) -> "Caller":
        """A session cannot administer, so a stolen one can make itself no lasting token."""
        if not self.sessions:
            self.sessions = Caller(self.name, min(self.role, Role.TRAIN), self.networks, is_session=True)
        return self.sessions

    @property
    def is_named(self) -> bool:
        """Whether its token is one of the store's."""
        return self.name not in ("", *OwnTokens._fields)

    def check_unrevoked(self) -> None:
        if self.revoked:
            raise ServiceError(
                Reason.NO_TOKEN, f"the token {self.name!r} has been revoked; ask an admin for a new one"
            )


ANONYMOUS, _OWNER = Caller("", Role.NONE), Caller("", Role.ADMIN)


class Keyring:
    """Finds a token's caller in memory. `refresh` follows the store.

    With no `own` tokens it asks for none, and every caller may do anything.
    """

    def __init__(self, store: Store, own: OwnTokens | None) -> None:
        self._store = store
        self._own: dict[bytes, Caller] = {}
        for name, secret in own._asdict().items() if own else ():  # in local mode the two are the same
            self._own.setdefault(digest_of(secret), Caller(name, TOKEN_ROLES[name]))
        self._named: dict[bytes, Caller] = {}
        self._sessions: dict[bytes, Pass] = {}
        self._refreshing, self._change_count, self._read_at = threading.Lock(), -1, time.perf_counter()
        self.on_revoke: Callable[[Caller], None] = lambda _: None

    @property
    def asks_for_tokens(self) -> bool:
        return bool(self._own)

    def identify(self, authorization: str, may_block: bool = True) -> Caller:
        """The caller that an authorization header stands for. Raises unless it holds a known token.

        Only if it `may_block` does it ask the store about a token that it does not know.
        """
        if not self._own:
            return _OWNER
        scheme, _, secret = authorization.partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        digest = digest_of(secret)  # how long the look-up of a hash takes says nothing about a secret
        caller = self._own.get(digest) or self._named.get(digest) or self._session(secret, digest)
        if not caller and may_block and secret.startswith(_PREFIX):  # another server may have just made it
            # Strangers must not pile up behind a store that is silent, since each holds a thread.
            self.refresh(patience=max(self._read_at + _STALE_SECONDS - time.perf_counter(), 0))
            caller = self._named.get(digest) or self._session(secret, digest)
        if caller:
            return caller
        if authorization and scheme.lower() != "bearer":
            raise ServiceError(Reason.NO_TOKEN, "the header must have the form `Authorization: Bearer TOKEN`")
        problem = "the token is wrong" if secret else "this server needs a token"
        remedy = (
            "set NEUROND_TOKEN to what `neurond token` prints where the server runs, or send that in the "
            "header `Authorization: Bearer TOKEN`. With the CLI there, its owner need only set NEUROND_HOME "
            "to the server's --home"
        )
        raise ServiceError(Reason.NO_TOKEN, f"{problem}; {remedy}")

    def seal(self, secret: str, token_name: str) -> bytes:
        """Ties a pass to a token's present secret. Without the pass's own, it says nothing about that one."""
        digest, _ = self._by_name(token_name) or (b"", None)
        return hmac.digest(secret.encode(), digest, "sha256")

    def holder_of(self, secret: str, stored: Pass) -> Caller | None:
        """The caller that a pass stands for. None once it has expired, or its token has been replaced."""
        found = self._by_name(stored.token_name)
        sealed = hmac.compare_digest(self.seal(secret, stored.token_name), stored.seal)
        return found[1] if found and sealed and time.time() < stored.ends else None

    def _by_name(self, name: str) -> tuple[bytes, Caller] | None:
        return next(
            (each for each in (*self._own.items(), *self._named.items()) if each[1].name == name), None
        )

    def _session(self, secret: str, digest: bytes) -> Caller | None:
        if not ((stored := self._sessions.get(digest)) and (holder := self.holder_of(secret, stored))):
            return None
        return holder if holder.revoked else holder.in_console()

    def refresh(self, patience: float = -1) -> None:
        """Catch up with the store. Threads that wait together share one reading of it.

        `patience` is the most seconds to wait for another thread's reading, or -1 for no limit.
        """
        asked_at = time.perf_counter()
        if not self._refreshing.acquire(timeout=patience):
            problem = "this server does not know the token, and its database does not answer"
            raise ServiceError(Reason.UNAVAILABLE, f"{problem}; check the token, or try later")
        try:
            if self._read_at > asked_at or not self._own:
                return
            began = time.perf_counter()
            with self._store.read() as catalogue:
                if (count := catalogue.networks.change_count()) != self._change_count:
                    self._replace(catalogue.tokens.by_digest())
                    self._sessions = catalogue.passes.by_digest(is_session=True)
            self._change_count, self._read_at = count, began
        finally:
            self._refreshing.release()

    def _replace(self, stored: dict[bytes, Token]) -> None:
        valid = {digest: caller for digest, caller in self._named.items() if not caller.revoked}
        named = {}
        for digest, token in stored.items():
            revoked = token.HasField("revoke_time")
            kept = None if revoked else valid.pop(digest, None)
            named[digest] = kept or Caller(
                token.name, TOKEN_ROLES[token.role], pattern_of(token.networks), revoked
            )
        self._named = named
        for holder in valid.values():
            for caller in (holder, holder.in_console()):
                caller.revoked = True
                self.on_revoke(caller)


def new_secret() -> str:
    return _PREFIX + secrets.token_hex(24)


def digest_of(secret: str) -> bytes:
    """A named token's secret is 192 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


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
