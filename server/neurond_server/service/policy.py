"""What every transport does for a call: check its token and its requests, log it and count it."""

import hashlib
import time
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import Message

from neurond_server.common.errors import Reason, ServiceError
from neurond_server.service.access import Keyring
from neurond_server.service.call_counts import CallCounts
from neurond_server.service.calls import Call
from neurond_server.service.permissions import RULES, Role
from neurond_server.service.streams import OpenStreams
from neurond_server.store import Store
from neurond_server.store.store import check_request_id
from nn_core.errors import quoted

_getter = cache(attrgetter)


class CallPolicy:
    """Enforces permissions.py. A server has one, which all its transports share."""

    def __init__(self, store: Store, keyring: Keyring, counts: CallCounts, streams: OpenStreams) -> None:
        self._store, self._keyring, self._counts = store, keyring, counts
        self.streams = streams
        keyring.on_revoke = self.streams.end_all

    def authorize(self, call: Call, authorization: str, may_block: bool = True) -> None:
        """Identify the caller, and raise unless they may call this RPC. Do so before reading a request."""
        if (rule := RULES.get(call.method)) is None:
            raise _refusal(f"service/permissions.py has no rule for {call.method}, so nobody may call it")
        if not rule.role:
            return
        call.caller = caller = self._keyring.identify(authorization, may_block)
        caller.check_unrevoked()
        if caller.role < rule.role:
            raise _refusal(
                f"the token {caller.name!r} has the role {caller.role}, and this needs the role {rule.role}"
            )
        if rule.whole_store and not caller.networks.is_everything:
            raise _refusal(f"{_limit(call)}, and this needs one for all networks")

    def check(self, call: Call, request: Message, may_block: bool = True) -> None:
        """Raise unless the caller may use all that a request names. Do so for each message of a stream.

        Unless it `may_block`, it also raises if only the store could tell.
        """
        rule, caller = RULES[call.method], call.caller
        caller.check_unrevoked()
        if not may_block and any(_getter(field)(request) for field in (*rule.jobs, *rule.datasets)):
            raise BlockingIOError
        for field in rule.networks:
            if reference := _getter(field)(request):
                self.check_network(call, reference, field)
        if _takes_request_id(request.DESCRIPTOR) and caller.is_named:
            _make_request_id_private(call, request)
        for field in rule.jobs:
            if job_id := _getter(field)(request):
                self._check_stored(call, request, "job", job_id)
        for field in rule.datasets:
            if dataset_id := _getter(field)(request):
                if caller.role < Role.READ:  # kept columns, errors and even answers reveal a dataset's rows
                    table = field.partition(".")[0]
                    raise _refusal(f"{table}: this token cannot read stored datasets; send the rows", table)
                self._check_stored(call, request, "dataset", dataset_id)

    def check_network(self, call: Call, reference: str, field: str = "network") -> None:
        """`check`, for a request that names one network and nothing else."""
        name, caller = reference.partition("@")[0], call.caller
        caller.check_unrevoked()
        call.subjects.setdefault("network", name)
        # The store is not asked, so the answer is the same whether or not the network exists.
        if not (caller.networks.is_everything or caller.networks.matches(name)):
            raise _refusal(f"{_limit(call)}, not {quoted(name)}", field)

    def record(self, call: Call, code: str, peer: Callable[[], str]) -> None:
        """Count and log a call that has ended. Predictions are so many that only failed ones are logged."""
        seconds = time.perf_counter() - call.started
        network = call.subjects.get("network") if call.is_traffic else None
        self._counts.add_call(call.method, code, seconds, network)
        if code != "OK" or RULES[call.method].role > Role.PREDICT:
            call.log("call", method=call.method, code=code, ms=round(1000 * seconds, 1), peer=peer())

    def _check_stored(self, call: Call, request: Any, kind: str, key: str) -> None:
        """Another team's job or dataset gets the same error, as early, as one that does not exist."""
        call.subjects.setdefault(kind, key)
        within = call.caller.networks
        with self._store.read() as catalogue:
            is_deletion = call.method.startswith("Delete")
            if is_deletion and catalogue.has_reply(request.request_id, key, f"{call.method}Response"):
                return  # a repeated one finds nothing left to check, and only gets its saved reply
            if kind == "job":
                call.subjects.setdefault("network", catalogue.jobs.get(key, within).network)
            elif not within.is_everything:
                catalogue.datasets.get(key, within)


@cache
def _takes_request_id(request_type: Any) -> bool:
    return "request_id" in request_type.fields_by_name


def _make_request_id_private(call: Call, request: Any) -> None:
    """Mix the token's name into a request id, so that no other token can get the reply saved for it."""
    if check_request_id(request.request_id):
        request.request_id = hashlib.sha256(f"{call.caller.name} {request.request_id}".encode()).hexdigest()


def _limit(call: Call) -> str:
    return f"the token {call.caller.name!r} is for the networks {call.caller.networks.text}"


def _refusal(message: str, field: str = "") -> ServiceError:
    return ServiceError(Reason.NOT_ALLOWED, message, field)
