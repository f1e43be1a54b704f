"""The neurond client: train and query networks on a server, or locally with none."""

from typing import TYPE_CHECKING, Any

from neurond.errors import (
    AccessError,
    AlreadyExistsError,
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
    from neurond._client import Client

__all__ = [
    "AccessError",
    "AlreadyExistsError",
    "Client",
    "DivergedError",
    "InvalidInputError",
    "JobError",
    "LimitError",
    "NeurondError",
    "NotFoundError",
    "PreconditionError",
    "UnavailableError",
]


def __getattr__(name: str) -> Any:
    # gRPC and NumPy take longer to import than `neurond --help` should take in all.
    if name != "Client":
        raise AttributeError(f"module 'neurond' has no attribute {name!r}")
    from neurond._client import Client

    return Client
