"""The server's only state. All of its SQL is in this package."""

from neurond_server.store.jobs import TABLES, Assignment, Lease, LeaseLostError, is_over
from neurond_server.store.networks import NetworkRecord, StoredVersion
from neurond_server.store.store import Catalogue, Shared, Store

__all__ = [
    "TABLES",
    "Assignment",
    "Catalogue",
    "Lease",
    "LeaseLostError",
    "NetworkRecord",
    "Shared",
    "Store",
    "StoredVersion",
    "is_over",
]
