"""Making, listing and revoking named tokens."""

from neurond.v1 import tokens_pb2 as pb
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.common.names import check_name
from neurond_server.common.patterns import NamePattern
from neurond_server.common.processes import ProcessTask
from neurond_server.service.access import OwnTokens, digest_of, new_secret
from neurond_server.service.base import Services
from neurond_server.service.calls import Call
from neurond_server.service.permissions import TOKEN_ROLES
from nn_core.errors import InputError, listed, quoted


class NamedTokens(Services):
    def CreateToken(self, request: pb.CreateTokenRequest, call: Call) -> pb.CreateTokenResponse:
        if check_name(request.name, "name").lower() in OwnTokens._fields:
            raise InputError(
                f"{request.name!r} is one of the server's own tokens; choose another name", "name"
            )
        if request.role not in TOKEN_ROLES:
            raise InputError(f"{quoted(request.role)} is unknown; choose from {listed(TOKEN_ROLES)}", "role")
        networks, maker, secret = NamePattern(request.networks), call.caller, new_secret()
        if not maker.networks.covers(networks):
            problem = f"the token {maker.name!r} is for {maker.networks.text}, and cannot make a wider one"
            raise ServiceError(Reason.NOT_ALLOWED, f"networks: {problem}", "networks")
        with self.store.write() as catalogue:
            token = catalogue.tokens.create(
                request.name, digest_of(secret), request.role, networks, maker.name
            )
        call.log("token created", name=token.name, role=token.role, networks=token.networks)
        return pb.CreateTokenResponse(token=token, secret=secret)

    def ListTokens(self, request: pb.ListTokensRequest, call: Call) -> pb.ListTokensResponse:
        with self.store.read() as catalogue:
            tokens, after = catalogue.tokens.page(request.page_size, request.page_token, call.caller.networks)
        return pb.ListTokensResponse(tokens=tokens, next_page_token=after)

    def RevokeToken(self, request: pb.RevokeTokenRequest, call: Call) -> pb.RevokeTokenResponse:
        if request.name in OwnTokens._fields:
            remedy = f"restart it with another NEUROND_{request.name.upper()}_TOKEN"
            raise InputError(f"{request.name!r} is the server's own token; to replace it, {remedy}", "name")
        with self.store.urgently(), self.store.write() as catalogue:
            token = catalogue.tokens.revoke(request.name, call.caller.networks)
        call.log("token revoked", name=token.name, role=token.role, networks=token.networks)
        self.processes.run(ProcessTask.REFRESH_TOKENS)
        return pb.RevokeTokenResponse(token=token)
