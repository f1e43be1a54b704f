"""The RPCs of NetworkService, a module to each subject."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["NetworkService"]

if TYPE_CHECKING:
    from neurond_server.service.network_service import NetworkService
else:

    def __getattr__(name: str) -> object:
        """The whole service is slow to import, and a local server may never need it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.network_service").NetworkService
