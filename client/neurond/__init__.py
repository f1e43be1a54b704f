"""The neurond client: train and query networks on a server, or locally with none."""

from importlib import import_module
from typing import TYPE_CHECKING

from neurond._inputs.files import Files
from neurond.errors import (
    AccessError,
    AlreadyExistsError,
    DamagedError,
    DivergedError,
    InvalidInputError,
    JobError,
    LimitError,
    NeurondError,
    NotFoundError,
    PreconditionError,
    UnavailableError,
)

if TYPE_CHECKING:
    from neurond._client.asynchronous import AsyncClient
    from neurond._client.client import Client

__all__ = [
    "AccessError",
    "AlreadyExistsError",
    "AsyncClient",
    "Client",
    "DamagedError",
    "DivergedError",
    "Files",
    "InvalidInputError",
    "JobError",
    "LimitError",
    "NeurondError",
    "NotFoundError",
    "PreconditionError",
    "UnavailableError",
]

# gRPC and NumPy take longer to import than `neurond --help` should take in all.
_LAZY = {"AsyncClient": "neurond._client.asynchronous", "Client": "neurond._client.client"}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'neurond' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
