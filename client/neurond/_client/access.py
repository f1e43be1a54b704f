"""The client's methods that manage named tokens, and sign in to the console."""

from urllib.parse import urlsplit

from neurond._client.base import ClientBase
from neurond.errors import PreconditionError, invalid
from neurond.protocol.addresses import console_link
from neurond.results import Listing, NewToken, Token
from neurond.results.messages import convert, fields_of


class AccessMethods(ClientBase):
    def create_token(self, name: str, *, role: str, networks: str) -> NewToken:
        """Make a named token. Keep its `.secret`, which cannot be had again.

        `role` is "predict", "read", "train" or "admin". `networks` is a pattern such as "credit-*,fraud".
        """
        reply = self._request("CreateToken", name=name, role=role, networks=networks)
        return NewToken(**fields_of(reply.token), secret=reply.secret)

    def list_tokens(self) -> Listing[Token]:
        """The named tokens, revoked ones too."""
        return self._list("Tokens", Token)

    def revoke_token(self, name: str) -> Token:
        """Revoke a named token for good, and end its open streams."""
        return convert(self._request("RevokeToken", name=name).token, Token)

    def console_link(self, url: str | None = None) -> str:
        """A link that signs one browser in to the server's console, within five minutes.

        `url` is where browsers reach the server, if not at its own HTTP address, as behind a proxy.
        """
        if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).netloc):
            raise invalid("url", f"write it as in https://models.example.com, not {url!r}")
        reply = self._request("IssueConsoleLink")
        if not (url or reply.url):
            remedy = "run `neurond serve` with --http HOST:PORT"
            raise PreconditionError(f"{self.location} does not listen for HTTP; {remedy}", "NO_HTTP")
        return console_link(url or reply.url, reply.code, self._host)
