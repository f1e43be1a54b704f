"""Named tokens."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from neurond.results.tabular import Result


@dataclass(frozen=True, repr=False)
class Token(Result):
    """A named token, without its secret."""

    name: str
    role: str
    networks: str
    creator: str
    create_time: datetime
    revoke_time: datetime | None


@dataclass(frozen=True, repr=False)
class NewToken(Token):
    """A token that was just made. Its `secret` cannot be had again, and is not printed with the rest."""

    secret: str = field(repr=False)

    def _row(self) -> dict[str, Any]:
        return {name: value for name, value in super()._row().items() if name != "secret"}
