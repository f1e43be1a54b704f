"""The client's methods for the console, and for what it shows of columns and of drift."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from neurond._client.management import ManagementMethods
from neurond._client.training import TrainingMethods
from neurond._inputs.tables import options_of
from neurond.errors import PreconditionError, invalid
from neurond.protocol.addresses import console_link
from neurond.results import DriftPeriod, InputColumn, Listing, TablePreview
from neurond.results.messages import convert
from neurond.v1.data_pb2 import Table


class ConsoleMethods(TrainingMethods, ManagementMethods):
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

    def preview(
        self,
        inputs: Any,
        *,
        target: str | Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        network: str | None = None,
    ) -> TablePreview:
        """Upload a table, and say how training would read it. `columns` gives kinds, as for `train`."""
        table = Table(dataset=self._upload(inputs, "inputs").id, options=options_of(inputs))
        targets = [target] if isinstance(target, str) else target
        reply = self._request("PreviewTable", network=network, inputs=table, target=targets, columns=columns)
        return convert(reply, TablePreview)

    def describe_inputs(self, network: str) -> Listing[InputColumn]:
        """The columns that a version reads, with their typical values, ranges and levels."""
        reply = self._request("DescribeInputs", network=network)
        return Listing(convert(each, InputColumn) for each in reply.inputs)

    def list_drift(self, network: str) -> Listing[DriftPeriod]:
        """What drifted in each of a version's latest hours or days of traffic, the oldest first."""
        reply = self._request("ListDrift", network=network)
        return Listing(convert(each, DriftPeriod) for each in reply.periods)
