"""What checking, backing up and restoring a store return."""

from __future__ import annotations

from dataclasses import dataclass

from neurond.results.tabular import Listing, Result


@dataclass(frozen=True, repr=False)
class Damage(Result):
    """Something in the store that is missing or has been altered."""

    subject: str
    message: str
    file: str


@dataclass(frozen=True, repr=False)
class StoreCheck(Result):
    """What `check` found."""

    files: int
    size_bytes: int
    damaged: Listing[Damage]
    unused_files: int
    unused_bytes: int
    unused: list[str]


@dataclass(frozen=True, repr=False)
class StoreContents(Result):
    """What a backup holds."""

    networks: int
    versions: int
    datasets: int
    jobs: int
    left_out: list[str]
    tokens: list[str]  # the names of those that were valid when it was made
