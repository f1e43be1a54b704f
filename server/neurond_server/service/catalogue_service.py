"""The RPCs that need only the store."""

from neurond_server.service.datasets import Datasets
from neurond_server.service.jobs import Jobs
from neurond_server.service.networks import Networks
from neurond_server.service.signing_in import SigningIn
from neurond_server.service.tokens import NamedTokens
from neurond_server.service.upkeep import Upkeep
from neurond_server.service.versions import Versions


class CatalogueService(Networks, Versions, Datasets, Jobs, NamedTokens, SigningIn, Upkeep):
    """The part of `NetworkService` that loads neither Numba nor Arrow, so that a command starts quickly."""
