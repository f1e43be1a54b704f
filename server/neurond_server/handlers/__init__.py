"""The RPCs of NetworkService, a module to each subject."""

from neurond_server.handlers.answers import Answers
from neurond_server.handlers.base import Services
from neurond_server.handlers.datasets import Datasets
from neurond_server.handlers.jobs import Jobs
from neurond_server.handlers.learning import Learning
from neurond_server.handlers.networks import Networks
from neurond_server.handlers.upkeep import Upkeep
from neurond_server.handlers.versions import Versions

__all__ = ["NetworkService", "Services"]


class NetworkService(Networks, Versions, Datasets, Jobs, Learning, Answers, Upkeep):
    """Handlers raise domain errors, and the gate in front of them turns those into statuses."""
