"""What a page is asked for, and what several pages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from neurond.results import Network, Version
from neurond_server.common.errors import Reason, ServiceError, as_failure
from neurond_server.common.names import LIVE
from neurond_server.transports.console.viewer import Viewer
from nn_core.errors import InputError, quoted

Shown: TypeAlias = dict[str, Any]

_READ_OPTIONS = ("sheet", "encoding", "date_order", "decimal_mark")


class Asked(dict[str, str]):
    """The parameters of a request's path, and of its query or its form. One that is absent is empty."""

    def __missing__(self, _: str) -> str:
        return ""

    def number(self, name: str) -> int:
        if not (text := self[name] or "0").isdecimal() or len(text) > 9:
            raise InputError(f"must be a whole number, not {quoted(text)}", name)
        return int(text)

    def table(self) -> Shown:
        """The uploaded dataset that it names, as the fields of a Table."""
        return {"dataset": self["dataset"], "options": {name: self[name] for name in _READ_OPTIONS}}

    def rows_to_score(self) -> Shown:
        """The fields of a request that scores a dataset or the log. Empty if neither is asked for."""
        if self["dataset"]:
            return {"inputs": self.table()}
        return {"logged": True} if self["logged"] else {}


Page: TypeAlias = Callable[[Viewer, Asked], Shown]


def chosen_version(viewer: Viewer, asked: Asked) -> tuple[Network, Version | None]:
    """The version that was asked for; by default the live one, or failing that the newest."""
    network = viewer.get_network(asked["network"])
    number = asked.number("version") or network.aliases.get(LIVE)
    if not number and network.version_count:
        number = viewer.call("ListVersions", network=network.name, page_size=1).versions[0].number
    return network, viewer.get_version(f"{network.name}@{number}") if number else None


@dataclass
class Problem:
    message: str = ""


@contextmanager
def noting_problem() -> Iterator[Problem]:
    """For a part that a page can do without. The page shows the error in that part's place."""
    problem = Problem()
    try:
        yield problem
    except (InputError, ServiceError) as error:
        failure = as_failure(error)
        if failure.reason in (Reason.NO_TOKEN, Reason.UNAVAILABLE):
            raise
        problem.message = failure.message.removeprefix(f"{failure.field}: ")
