"""Signing browsers in to the console. A token gets a one-time code, which is exchanged for a session."""

from neurond.v1 import console_pb2 as pb
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.processes import ProcessTask
from neurond_server.common.times import HOUR
from neurond_server.service.access import digest_of, new_secret
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.store import Catalogue

CODE_SECONDS = 300
SESSION_SECONDS = 12 * HOUR

_USED = "this link has been used or has expired; run `neurond console` for a new one"


class SigningIn(Services):
    http_url = ""  # whoever binds the HTTP listener sets it

    def IssueConsoleLink(self, _: pb.IssueConsoleLinkRequest, call: Call) -> pb.IssueConsoleLinkResponse:
        if call.caller.is_session:  # or a session could renew itself for ever
            raise ServiceError(Reason.NOT_ALLOWED, "a console's session cannot make links; use a token")
        return pb.IssueConsoleLinkResponse(
            url=self.http_url, code=self.new_code(call.caller.name), seconds=CODE_SECONDS
        )

    def new_code(self, token_name: str) -> str:
        """Empty for no name, which is a caller's where no token is asked for."""
        if not token_name:
            return ""
        with self.store.urgently(), self.store.write() as catalogue:
            return self._add_pass(catalogue, token_name, is_session=False)

    def open_session(self, code: str) -> str:
        """Use up a code, and return the session's secret, which is sent as a token is."""
        digest = digest_of(code)
        with self.store.read() as catalogue:  # so that wrong codes keep no writer waiting
            found = catalogue.passes.by_digest(is_session=False).get(digest)
        self.processes.run(ProcessTask.REFRESH_TOKENS)
        if not (found and (holder := self.keyring.holder_of(code, found))):
            raise ServiceError(Reason.NO_TOKEN, _USED)
        holder.check_unrevoked()
        with self.store.urgently(), self.store.write() as catalogue:
            if digest not in catalogue.passes.by_digest(is_session=False):
                raise ServiceError(Reason.NO_TOKEN, _USED)
            catalogue.passes.remove(digest)
            return self._add_pass(catalogue, holder.name, is_session=True)

    def close_session(self, secret: str) -> None:
        with self.store.urgently(), self.store.write() as catalogue:
            catalogue.passes.remove(digest_of(secret))
        self.processes.run(ProcessTask.REFRESH_TOKENS)

    def _add_pass(self, catalogue: Catalogue, token_name: str, *, is_session: bool) -> str:
        secret, seconds = new_secret(), SESSION_SECONDS if is_session else CODE_SECONDS
        seal = self.keyring.seal(secret, token_name)
        catalogue.passes.add(digest_of(secret), token_name, seal, seconds, is_session=is_session)
        return secret
